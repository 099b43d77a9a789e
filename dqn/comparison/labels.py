"""Short unique labels for sections and groups, such as "dqn gamma=0.9"."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dqn.comparison.run_results import RunResult

# These keys are implied by the name that starts a label, or their values are too long to show.
UNLABELED_KEYS = frozenset(
    {"agent.name", "agent.algorithm", "env.name", "env.source", "env.layout", "factory_digest"}
)


def format_agent_name(run: RunResult) -> str:
    """Return the name that starts the label of the run's group."""
    return str(run.settings["agent.name"])


def format_env_name(run: RunResult) -> str:
    """Return the name that starts the label of the run's section."""
    settings = run.settings
    if settings["env.name"] == "gym":
        return str(settings.get("factory") or settings.get("env.id") or "custom")
    if settings["env.name"] == "atari":
        return f"atari {run.atari_game}"
    map_file_name = Path(str(settings.get("env.map") or "")).name
    return f"{settings['env.name']} {map_file_name}".strip()


def create_labels(
    runs: Sequence[RunResult],
    format_name: Callable[[RunResult], str],
    select_settings: Callable[[RunResult], Mapping[str, Any]],
) -> list[str]:
    """Return a unique label for each of `runs`.

    A label is `format_name(run)`, followed by each setting of `select_settings(run)` in which the
    run differs from the majority of the runs with that name.
    """
    labels = [format_name(run) for run in runs]
    indices_by_name = defaultdict(list)
    for index, name in enumerate(labels):
        indices_by_name[name].append(index)

    for indices in indices_by_name.values():
        selected = {index: select_settings(runs[index]) for index in indices}
        for key in _list_label_keys(selected.values()):
            values = {index: _format_value(selected[index].get(key)) for index in indices}
            mode_value, count = Counter(values.values()).most_common(1)[0]
            has_majority = 2 * count > len(indices)
            short_key = key.removeprefix("agent.").removeprefix("env.").removeprefix("kwargs.")
            for index in indices:
                if has_majority and values[index] == mode_value:
                    continue
                # The selection may omit a setting that has its default value.
                settings = runs[index].settings | dict(selected[index])
                if key in settings:
                    labels[index] += f" {short_key}={_format_value(settings[key])}"
    return _make_labels_unique(labels)


def _list_label_keys(all_settings: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the keys that labels may show, the boolean ones first."""
    values = {key: value for settings in all_settings for key, value in settings.items()}
    keys = [key for key in values if key not in UNLABELED_KEYS]
    return sorted(keys, key=lambda key: not isinstance(values[key], bool))


def _make_labels_unique(labels: Iterable[str]) -> list[str]:
    """Append a number to repeated labels, such as those of two maps with the same file name."""
    counts: Counter[str] = Counter()
    unique_labels = []
    for label in labels:
        counts[label] += 1
        unique_labels.append(label if counts[label] == 1 else f"{label} ({counts[label]})")
    return unique_labels


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
