"""Finding run directories and reading their results. This imports none of the user's modules."""

import json
import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dqn.config.merge import flatten_keys
from dqn.config.yaml_io import read_yaml
from dqn.storage.provenance import Segment, read_provenance
from dqn.storage.run_directory import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    CURVES_FILE,
    LOCK_FILE,
    POLICY_FILE,
    SUMMARY_FILE,
)
from dqn.storage.summary_file import read_summary
from dqn.storage.versions import NewerFormatError
from dqn.utils.errors import UsageError

type ExcludedRuns = dict[Path, str]  # maps a run directory to the reason for its exclusion

GREEDY_RETURN_CURVE = "Greedy return"
TRAINING_RETURN_CURVE = "Training return"
Q_ERROR_CURVE = "Q error"
# Each curve comes from the first of its tags that the run has logged.
CURVE_TAGS = {
    GREEDY_RETURN_CURVE: ("exact/return", "eval/mean_reward"),
    TRAINING_RETURN_CURVE: ("rollout/ep_rew_mean",),
    Q_ERROR_CURVE: ("exact/q_abs_error",),
}

RUN_FILES = frozenset({CONFIG_FILE, SUMMARY_FILE, CURVES_FILE, POLICY_FILE, CHECKPOINT_FILE})
# eval.max_steps is at the end of config.yaml, so a truncated file lacks it.
REQUIRED_CONFIG_KEYS = frozenset({"agent.name", "env.name", "seed", "eval.max_steps"})
# The keys of summary.json that describe how the run was trained, and are treated as settings.
SUMMARY_SETTINGS = ("device", "extended_from", "stopped_early", "factory", "factory_digest")
REQUIRED_METRICS = ("steps", "train_seconds", "eval_return")
OPTIONAL_METRICS = (
    "exact_return",
    "optimal_return",
    "steps_to_optimal",
    "seconds_to_optimal",
    "parameters",
    "memory_bytes",
    "eval_unfinished",
    "eval_success_rate",
)


class Curve(NamedTuple):
    """One logged metric of one run. Each field has one entry per log step."""

    steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray


class RunResult(NamedTuple):
    """The config and the results of one finished run."""

    directory: Path
    settings: dict[str, Any]  # the flattened config.yaml, with SUMMARY_SETTINGS and digests
    metrics: dict[str, float]  # from summary.json; NaN if unknown
    curves: dict[str, Curve]
    segments: Sequence[Segment] = ()  # empty for a run of format 1

    @property
    def start_time(self) -> float:
        """The Unix time at which the run was last started or resumed."""
        if self.segments:
            return self.segments[-1].time
        return (self.directory / CONFIG_FILE).stat().st_mtime

    @property
    def has_exact_return(self) -> bool:
        """Whether the final return was computed from a model of the environment."""
        return not math.isnan(self.metrics["exact_return"])

    @property
    def final_return(self) -> float:
        """The greedy return. It is rounded, so that policies with equal exact returns are tied."""
        return round(self.metrics["exact_return" if self.has_exact_return else "eval_return"], 9)

    @property
    def atari_game(self) -> str:
        """The normalized game name ("mspacman" for MsPacman and ms_pacman), or "" if not Atari."""
        return str(self.settings.get("env.game", "")).replace("_", "").lower()


def read_run_results(paths: Iterable[Path]) -> tuple[list[RunResult], ExcludedRuns]:
    """Return the finished runs at or below `paths`, and the reason for excluding each other run."""
    directories_by_real_path: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise UsageError(
                f"{path} is not a directory. Pass run directories, or one that contains runs."
            )
        run_directories = list(_find_run_directories(path))
        if not run_directories:
            raise UsageError(f"There are no runs in {path}.")
        directories_by_real_path |= {
            directory.resolve(): directory for directory in run_directories
        }

    results = []
    excluded_runs = {}
    for directory in directories_by_real_path.values():
        try:
            results.append(_read_run_result(directory))
        except UsageError as error:
            excluded_runs[directory] = str(error)
    return results, excluded_runs


def _find_run_directories(root: Path) -> Iterator[Path]:
    """Yield the run directories at or below `root`. Symlinks are followed, but not in cycles."""
    visited = set()
    for parent, directory_names, file_names in os.walk(root, followlinks=True):
        if _is_run_directory(file_names):
            yield Path(parent)
        visited.add(Path(parent).resolve())
        directory_names[:] = sorted(
            name
            for name in directory_names
            if not name.startswith(".") and Path(parent, name).resolve() not in visited
        )


def _is_run_directory(file_names: Collection[str]) -> bool:
    has_started = CONFIG_FILE in file_names and LOCK_FILE in file_names
    return has_started or len(RUN_FILES.intersection(file_names)) > 1


def _read_run_result(directory: Path) -> RunResult:
    """Read one run, or raise a `UsageError` whose message is the reason to exclude it."""
    summary = _read_finished_summary(directory)
    with _report_invalid_file(SUMMARY_FILE):
        metrics = _extract_metrics(summary)
    with _report_invalid_file(CONFIG_FILE):
        settings = _read_settings(directory / CONFIG_FILE)
    with _report_invalid_file(CURVES_FILE):
        curves = _read_curves(directory / CURVES_FILE, final_step=metrics["steps"])
    settings |= {key: summary[key] for key in SUMMARY_SETTINGS if summary.get(key)}
    segments = read_provenance(directory)
    return RunResult(
        directory, settings | _select_code_settings(segments), metrics, curves, segments
    )


def _select_code_settings(segments: Sequence[Segment]) -> dict[str, Any]:
    """Return the digests of the user's code, under keys that are treated as settings."""
    if not segments:
        return {}
    first = segments[0]
    settings: dict[str, Any] = {
        "env.code": first.env_code,
        "agent.code": first.agent_code,
        "factory_digest": first.factory_digest,
    }
    for previous, segment in pairwise(segments):
        if segment.agent_code != previous.agent_code:
            settings["agent.code"] = f"{settings['agent.code']}+{segment.agent_code}@{segment.step}"
        if not segment.has_same_env(previous):
            is_edit = segment.env_code != previous.env_code
            digest = segment.env_code if is_edit else segment.factory_digest
            settings["env.code"] = f"{settings['env.code']}+{digest}@{segment.step}"
    return {key: value for key, value in settings.items() if value is not None}


@contextmanager
def _report_invalid_file(file_name: str) -> Iterator[None]:
    """Turn an error from reading or parsing the file `file_name` into a `UsageError`."""
    try:
        yield
    except UsageError:
        raise
    except FileNotFoundError as error:
        raise UsageError(f"{file_name} is missing") from error
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{file_name} is corrupted") from error


def _read_finished_summary(directory: Path) -> dict[str, Any]:
    if not (directory / SUMMARY_FILE).exists():
        raise UsageError("unfinished")
    try:
        return read_summary(directory)
    except NewerFormatError as error:
        raise UsageError("saved by a newer release") from error
    except UsageError as error:
        raise UsageError(f"{SUMMARY_FILE} is corrupted") from error


def _extract_metrics(summary: Mapping[str, Any]) -> dict[str, float]:
    metrics = {key: float(summary[key]) for key in REQUIRED_METRICS}
    if not all(map(math.isfinite, metrics.values())):
        raise ValueError(f"a metric is not finite: {metrics}")
    for key in OPTIONAL_METRICS:
        metrics[key] = math.nan if summary.get(key) is None else float(summary[key])
    return metrics


def _read_settings(path: Path) -> dict[str, Any]:
    settings = flatten_keys(read_yaml(path))
    if missing_keys := REQUIRED_CONFIG_KEYS - settings.keys():
        raise KeyError(min(missing_keys))
    json.dumps(settings)  # grouping needs JSON values, so this raises TypeError for any other
    return settings


def _read_curves(path: Path, final_step: float) -> dict[str, Curve]:
    """Return the curves in `CURVE_TAGS` that the run has logged.

    Parsing only their lines is several times faster than parsing the file.
    """
    lines = path.read_text(encoding="utf-8").splitlines()
    curves = {}
    for name, tags in CURVE_TAGS.items():
        for tag in tags:
            tag_field = f",{tag},"
            if tag_lines := [line for line in lines if tag_field in line]:
                # The columns are step, train_seconds, tag and value.
                rows = np.loadtxt(tag_lines, delimiter=",", usecols=(0, 1, 3), ndmin=2)
                curves[name] = Curve(*rows.T)
                break
    if curves[GREEDY_RETURN_CURVE].steps[-1] != final_step:
        raise ValueError(f"the curves do not end at step {final_step}")
    if not all(np.isfinite(curve).all() for curve in curves.values()):
        raise ValueError("a logged value is not finite")
    return curves
