"""Expanding a grid of values into the runs of a sweep."""

import itertools
import math
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from dqn.config.env_names import is_env_or_factory
from dqn.config.identity import compute_run_id
from dqn.config.merge import merge_dicts, nest_keys, remove_keys
from dqn.config.schema import Config, RunSettings
from dqn.config.shared_keys import KeyUsage, check_values_are_used, resolve_used_keys
from dqn.core.validation import convert_section
from dqn.sweeps.code_identity import CodeIdentity
from dqn.sweeps.directories import (
    find_directories_by_run_id,
    format_run_label,
    select_run_directory,
)
from dqn.sweeps.job import Job, create_job
from dqn.sweeps.resources import EnvProfile, profile_env
from dqn.sweeps.settings import MAX_RUNS
from dqn.training.raw_config import load_raw_config
from dqn.utils.errors import UsageError
from dqn.utils.user_modules import reread_modules

UNSWEEPABLE_KEYS = ("run_dir", "resume", "progress", "allow", "callback")
NON_CONFIG_KEYS = ("callback", "allow")  # arguments of `train` that are not settings

type Grid = Mapping[str, Iterable[object]]


class PlannedRun(NamedTuple):
    """One run of a sweep."""

    job: Job
    config: Config
    has_callback: bool  # if so, a run that the callback stopped early counts as finished
    env_profile: EnvProfile


class SweepPlan(NamedTuple):
    """The result of `plan_sweep`."""

    runs: list[PlannedRun]
    errors: dict[str, str]  # maps each invalid combination's "key=value ..." to its error message


class _Combination(NamedTuple):
    """One value of every swept key except `seed`, resolved together with the fixed values."""

    raw_config: dict[str, Any]  # without the keys that the run does not use
    config: Config
    code: CodeIdentity
    key_usage: KeyUsage
    env_profile: EnvProfile


def plan_sweep(grid: Grid, fixed_values: Mapping[str, object], sweep_directory: Path) -> SweepPlan:
    """Return a run for each distinct combination of the values in `grid`.

    An invalid combination is recorded in the plan's `errors`, unless all are invalid: then the
    first error is raised. A run omits the keys that it does not use, so combinations that differ
    only in those are one run. A value that no run uses is an error.
    """
    choices = {key: _list_choices(key, values) for key, values in grid.items()}
    if math.prod(map(len, choices.values())) > MAX_RUNS:
        raise UsageError(f"The grid has too many combinations: the limit is {MAX_RUNS:,}.")
    seeds = choices.pop("seed", [None])  # resolving a config is slow, so it is reused for all seeds
    existing_directories = find_directories_by_run_id(sweep_directory)
    runs: dict[str, PlannedRun] = {}
    callables_by_run_id: dict[str, list[object]] = {}
    errors = {}
    key_usages = []
    for values in itertools.product(*choices.values()):
        swept_values = dict(zip(choices, values, strict=True))
        try:
            with reread_modules():
                combination = _resolve_combination(fixed_values, swept_values)
        except UsageError as error:
            description = " ".join(f"{key}={value}" for key, value in swept_values.items())
            errors[description] = str(error)
            continue
        key_usages.append(combination.key_usage)
        callables: list[object] = [value for value in values if is_env_or_factory(value)]
        label = format_run_label(combination.config, swept_values)
        for seed in seeds:
            config = _replace_seed(combination.config, seed)
            run_id = _select_run_id(combination, seed, swept_values.keys(), existing_directories)
            if callables_by_run_id.setdefault(run_id, callables) != callables:
                raise UsageError(
                    f"Two of the grid's functions or classes have the same run id, {run_id}. Give "
                    "each class a unique name, and store each environment's constructor arguments "
                    "as attributes."
                )
            run_directory = select_run_directory(
                default_path=sweep_directory / f"{label}_{run_id}",
                existing_paths=existing_directories.get(run_id, []),
                budget=config.run.budget,
                accept_run=combination.code.adopt_run_if_matching,
            )
            runs[run_id] = _plan_run(run_directory, combination, config)
    if not runs:
        raise UsageError(next(iter(errors.values())))
    check_values_are_used(key_usages)
    return SweepPlan(list(runs.values()), errors)


def _list_choices(key: str, values: object) -> list[object]:
    """Return the grid's `values` for `key` as a list of at most `MAX_RUNS + 1` items."""
    if key in UNSWEEPABLE_KEYS or key.startswith("sweep"):
        raise UsageError(f"{key} cannot be swept.")
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise UsageError(f"The grid needs a list of values for {key}, not {values!r}.")
    choices = list(itertools.islice(values, MAX_RUNS + 1))
    if not choices:
        raise UsageError(f"The grid has no values for {key}.")
    return choices


def _resolve_combination(
    fixed_values: Mapping[str, object], swept_values: Mapping[str, object]
) -> _Combination:
    raw_config = load_raw_config(merge_dicts(nest_keys(fixed_values), nest_keys(swept_values)))
    if "sweep" in raw_config:
        raise UsageError(
            "A config file that is swept cannot contain sweep.* keys. Set them in the command."
        )
    overrides = {key: value for key, value in raw_config.items() if key not in NON_CONFIG_KEYS}
    config, env_spec, key_usage = resolve_used_keys(overrides)
    env_spec.close()
    code = CodeIdentity.from_run(config, env_spec)
    if code.fingerprint and code.fingerprint.is_unconfirmed:
        # Run ids must repeat, so a second instance shows which attributes do.
        _, second_spec, _ = resolve_used_keys(overrides | {"seed": config.run.seed ^ 1})
        second_spec.close()
        assert second_spec.fingerprint is not None
        attributes = code.fingerprint.attributes.intersect(second_spec.fingerprint.attributes)
        code = code._replace(fingerprint=code.fingerprint._replace(attributes=attributes))
    used_values = remove_keys(raw_config, key_usage.unused_keys)
    return _Combination(used_values, config, code, key_usage, profile_env(config, env_spec))


def _select_run_id(
    combination: _Combination, seed: object, swept_keys: Collection[str], saved_ids: Container[str]
) -> str:
    """Return the run's id, or the id under which format 1 has saved the same run."""
    run_ids = [
        compute_run_id(_replace_seed(config, seed), swept_keys, env_digest)
        for config in filter(None, (combination.config, combination.key_usage.full_config))
        for env_digest in combination.code.list_env_digests()
    ]
    return next((run_id for run_id in reversed(run_ids) if run_id in saved_ids), run_ids[0])


def _replace_seed(config: Config, seed: object) -> Config:
    """Return `config` with `seed`, which is validated. None keeps the config's seed."""
    if seed is None:
        return config
    changes: dict[str, Any] = convert_section(RunSettings, {"seed": seed})
    return replace(config, run=replace(config.run, **changes))


def _plan_run(run_directory: Path, combination: _Combination, config: Config) -> PlannedRun:
    raw_config = combination.raw_config
    # With an explicit budget, resuming continues a run that a callback stopped in an earlier sweep.
    run_raw_config = raw_config | config.run.budget._asdict() | {"seed": config.run.seed}
    job = create_job(run_directory, run_raw_config, config)
    has_callback = raw_config.get("callback") is not None
    return PlannedRun(job, config, has_callback, combination.env_profile)
