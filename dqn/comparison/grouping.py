"""Deciding which runs are pooled.

A section is one environment with one evaluation protocol. Within a section, a group is the set of
runs with the same code whose configs differ only in the seed.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from dqn.comparison.labels import create_labels, format_agent_name, format_env_name
from dqn.comparison.run_results import ExcludedRuns, RunResult
from dqn.comparison.statistics import MeanCurve, estimate_mean_curve
from dqn.config.identity import select_identity_settings
from dqn.core.fields import Scope


class RunGroup(NamedTuple):
    """The runs of one config, one per seed. A group is one row of the results table."""

    label: str
    runs: list[RunResult]

    @property
    def final_returns(self) -> np.ndarray:
        """The final greedy return of each run."""
        return np.array([run.final_return for run in self.runs])

    @property
    def median_run(self) -> RunResult:
        """The run with the median final return, or the lower of the two middle runs."""
        ranking = np.argsort(self.final_returns, kind="stable")
        return self.runs[ranking[(len(self.runs) - 1) // 2]]

    def collect_metric(self, name: str) -> np.ndarray:
        """Return the summary metric `name` of each run."""
        return np.array([run.metrics[name] for run in self.runs])

    def compute_mean_curve(self, name: str) -> MeanCurve | None:
        """Return the mean curve `name`, or None if a run lacks it or the runs share no steps."""
        if not all(name in run.curves for run in self.runs):
            return None
        stopped_early = bool(self.runs[0].settings.get("stopped_early"))
        return estimate_mean_curve([run.curves[name] for run in self.runs], stopped_early)


class EnvSection(NamedTuple):
    """The groups whose returns are comparable, sorted by decreasing mean return."""

    label: str
    groups: list[RunGroup]

    @property
    def optimal_return(self) -> float:
        """The optimal policy's return, or NaN if the environment has no transition model."""
        return self.groups[0].runs[0].metrics["optimal_return"]


def group_runs(runs: Iterable[RunResult]) -> tuple[list[EnvSection], ExcludedRuns]:
    """Return the sections sorted by label, and the runs that a newer run repeats.

    Including the repeats would make the confidence intervals too narrow.
    """
    # The keys are the section's settings, the group's settings and the seed.
    run_tree: dict[str, dict[str, dict[str, list[RunResult]]]]
    run_tree = defaultdict(lambda: defaultdict(dict))
    duplicate_runs: ExcludedRuns = {}
    for run in runs:
        section_key = _serialize_settings(_select_section_settings(run))
        group_key = _serialize_settings(_select_group_settings(run))
        run_tree[section_key][group_key].setdefault(str(run.settings["seed"]), []).append(run)

    def select_newest(repeats: list[RunResult]) -> RunResult:
        newest = max(repeats, key=lambda run: run.start_time)
        for run in repeats:
            if run is not newest:
                duplicate_runs[run.directory] = f"the same config and seed as {newest.directory}"
        return newest

    groups_by_section = [
        [list(map(select_newest, runs_by_seed.values())) for runs_by_seed in groups.values()]
        for groups in run_tree.values()
    ]
    first_runs = [groups[0][0] for groups in groups_by_section]
    labels = create_labels(first_runs, format_env_name, _select_section_settings)
    sections = map(_create_section, labels, groups_by_section)
    return sorted(sections, key=lambda section: section.label), duplicate_runs


def _create_section(label: str, runs_by_group: list[list[RunResult]]) -> EnvSection:
    first_runs = [runs[0] for runs in runs_by_group]
    group_labels = create_labels(first_runs, format_agent_name, _select_group_settings)
    groups = list(map(RunGroup, group_labels, runs_by_group))
    groups.sort(key=lambda group: (-group.final_returns.mean().round(9), group.label))
    return EnvSection(label, groups)


def _select_result_settings(run: RunResult) -> dict[str, Any]:
    """Return the settings that affect the run's results, except for the seed.

    The device is included, since training times on different devices must not be averaged.
    """
    settings = select_identity_settings(run.settings, [Scope.RESULTS], extra_keys=["device"])
    settings.pop("seed")
    settings.pop("factory", None)  # only a label: factory_digest identifies the environment
    return settings


def _is_section_key(key: str) -> bool:
    """Return whether `key` describes the environment or the evaluation protocol."""
    # Like the network, the frame size is a design choice of the agent.
    return key.startswith(("env.", "eval.", "factory_digest")) and key != "env.frame_size"


def _select_section_settings(run: RunResult) -> dict[str, Any]:
    result_settings = _select_result_settings(run)
    settings = {key: value for key, value in result_settings.items() if _is_section_key(key)}
    if "env.game" in settings:
        settings["env.game"] = run.atari_game
    return settings


def _select_group_settings(run: RunResult) -> dict[str, Any]:
    result_settings = _select_result_settings(run)
    settings = {key: value for key, value in result_settings.items() if not _is_section_key(key)}
    if not run.has_exact_return:  # the episode count then determines the variance of the return
        settings["eval.episodes"] = run.settings.get("eval.episodes")
    return settings


def _serialize_settings(settings: Mapping[str, Any]) -> str:
    """Return a string that is equal for equal settings. A missing key equals a null value."""
    non_null_settings = {key: value for key, value in settings.items() if value is not None}
    return json.dumps(non_null_settings, sort_keys=True)
