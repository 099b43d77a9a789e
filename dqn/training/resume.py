"""Resuming or extending a run from its directory."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from dqn.config.env_names import is_env_or_factory, resolve_env_name
from dqn.config.merge import apply_overrides, flatten_keys, merge_dicts, nest_keys
from dqn.config.parse import parse_config
from dqn.config.resolve import resolve_component_names
from dqn.config.schema import Config, list_config_settings
from dqn.config.unused_settings import check_overrides_are_used
from dqn.config.yaml_io import read_yaml
from dqn.core.budget import Budget
from dqn.core.fields import Scope
from dqn.core.registry import COMPONENT_KEYS
from dqn.storage.checkpoint import read_checkpoint_metadata
from dqn.storage.import_policy import import_saved_components, list_modules, parse_allowed_modules
from dqn.storage.metadata import RunMetadata
from dqn.storage.policy_file import load, read_policy
from dqn.storage.run_directory import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    POLICY_FILE,
    SUMMARY_FILE,
    lock_run_directory,
    suggest_run_directory,
)
from dqn.storage.saved_run import recreate_env_spec
from dqn.storage.summary_file import read_summary
from dqn.training.hooks.callback import Callback
from dqn.training.run import Run, execute_run
from dqn.training.segments import check_env_is_unchanged
from dqn.utils.errors import UsageError

BUDGET_KEYS = Budget._fields
# These select the classes of a config, and so the meaning of its other keys.
CLASS_KEYS = ("agent.name", "env.name", *(f"agent.{key}" for key in COMPONENT_KEYS), "env.source")


class ResumePlan(NamedTuple):
    """How a run continues."""

    config: Config
    saved_config: Config  # without the caller's overrides
    metadata: RunMetadata | None  # None if the run was killed before it saved anything
    is_finished: bool


def resume_run(raw_config: Mapping[str, Any], callback: Callback | None) -> Run:
    """Continue the run that `raw_config["resume"]` names, with the other keys as overrides."""
    overrides = nest_keys({"progress": True, **raw_config})  # sweep runs save progress=False
    directory = _find_run_directory(overrides.pop("resume"))
    run_dir = Path(overrides.pop("run_dir", None) or directory).expanduser()
    if run_dir.resolve() != directory.resolve():
        raise UsageError(
            f"run_dir={run_dir} differs from resume={directory}, and a resumed run stays in its "
            "directory. Remove run_dir, or resume a copy."
        )
    allowed_modules = parse_allowed_modules(overrides.pop("allow", ()))
    allows_env_change = overrides.pop("allow_env_change", False)
    resolve_component_names(overrides)
    env_section = overrides["env"]
    factory = env_section.pop("name") if is_env_or_factory(env_section.get("name")) else None
    if "name" in env_section:
        env_section["name"] = resolve_env_name(env_section.pop("name"), env_section)
    allowed_modules += list_modules([env_section.get("id")])  # the caller named the module

    plan = _plan_resume(directory, overrides, allowed_modules)
    if factory is not None and plan.config.env_source != "factory":
        raise UsageError(
            f"This run has env={plan.config.env_name}, so it cannot be resumed with a factory or "
            "an instance. Omit env."
        )
    if not plan.is_finished:  # a finished run is not even locked, so that no file changes
        with lock_run_directory(directory):
            # Another process may have continued the run before the lock was taken.
            plan = _plan_resume(directory, overrides, allowed_modules)
            if not plan.is_finished:
                if plan.config.env_source == "factory" and factory is None:
                    raise UsageError(
                        "This run's environment came from a Python function or instance, which is "
                        "not saved. From Python, call dqn.train(env=the_same_env, resume=...)."
                    )
                spaces = plan.metadata.spaces if plan.metadata else None
                env_spec = recreate_env_spec(plan.config, spaces, factory, allowed_modules)
                with ExitStack() as on_error:
                    on_error.callback(env_spec.close)
                    check_overrides_are_used(
                        overrides, plan.config, env_spec, lambda _: plan.saved_config
                    )
                    if plan.metadata is not None and allows_env_change is not True:
                        check_env_is_unchanged(directory, env_spec)
                    on_error.pop_all()
                return execute_run(plan.config, env_spec, callback, directory, plan.metadata)

    summary = read_summary(directory)
    if plan.config.run.progress:
        key = "total_steps" if plan.config.run.total_steps else "total_episodes"
        print(f"{directory} has finished, at step {summary['steps']:,}. A larger {key} extends it.")
    agent = load(directory, overrides.get("device", "auto"), allowed_modules)
    return Run(summary, agent, directory.absolute())


def _find_run_directory(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise UsageError(f"resume takes a run directory, such as resume=runs/RUN; not {value!r}.")
    path = Path(value).expanduser()
    directory = path.parent if path.name == CHECKPOINT_FILE else path
    if not any((directory / name).is_file() for name in (CONFIG_FILE, CHECKPOINT_FILE)):
        hint = suggest_run_directory(directory, CONFIG_FILE)
        raise UsageError(f"{directory} is not a run directory.{hint}")
    return directory


def _plan_resume(
    directory: Path, overrides: Mapping[str, Any], allowed_modules: list[str]
) -> ResumePlan:
    config_path = directory / CONFIG_FILE
    file_values = nest_keys(read_yaml(config_path) if config_path.exists() else {})
    metadata, has_checkpoint = _read_latest_metadata(directory, allowed_modules)
    if metadata is None:
        saved_config = _parse_saved_config(file_values, config_path, allowed_modules)
    else:
        saved_config = metadata.config
    # config.yaml may be newer than the checkpoint, or edited by the user.
    file_config = _override_config(
        saved_config, file_values, source_description=f" in {config_path}"
    )
    config = _override_config(file_config, overrides, source_description="")
    if metadata is None:
        return ResumePlan(config, file_config, None, is_finished=False)

    budget, saved_budget = config.run.budget, saved_config.run.budget
    counts = (metadata.steps, metadata.episodes)
    for key, limit, saved_limit, count in zip(
        BUDGET_KEYS, budget, saved_budget, counts, strict=True
    ):
        if limit is not None and limit != saved_limit and limit <= count:
            raise UsageError(f"{key}={limit} is already exhausted: the run has reached {count:,}.")
    is_finished = (directory / SUMMARY_FILE).exists()
    if is_finished and budget.compute_fraction(*counts) < 1:
        # A run that a callback stopped continues only if the user sets a budget.
        is_budget_set = bool(overrides.keys() & BUDGET_KEYS) or budget != saved_budget
        is_finished = not is_budget_set and read_summary(directory).get("stopped_early", False)
    if not is_finished and not has_checkpoint:
        raise UsageError(
            f"{directory} has no checkpoint of step {metadata.steps:,}, and a policy alone cannot "
            f"be resumed. To train it again in a new directory, use config={config_path}."
        )
    return ResumePlan(config, file_config, metadata, is_finished)


def _read_latest_metadata(
    directory: Path, allowed_modules: list[str]
) -> tuple[RunMetadata | None, bool]:
    """Return the metadata of the latest save, and whether that save has a checkpoint."""
    if not (directory / CHECKPOINT_FILE).exists():
        has_policy = (directory / POLICY_FILE).exists()
        return (read_policy(directory, allowed_modules).metadata if has_policy else None), False
    checkpoint_metadata = read_checkpoint_metadata(directory / CHECKPOINT_FILE, allowed_modules)
    with suppress(UsageError):  # the resumed run rewrites a missing or corrupted policy file
        policy_metadata = read_policy(directory, allowed_modules).metadata
        is_policy_newer = policy_metadata.steps > checkpoint_metadata.steps
        if is_policy_newer and not policy_metadata.config.run.checkpoints:
            return policy_metadata, False
    return checkpoint_metadata, True


def _parse_saved_config(
    values: Mapping[str, Any], path: Path, allowed_modules: Collection[str]
) -> Config:
    try:
        import_saved_components(values["agent"], allowed_modules)
        return parse_config(values)
    except (KeyError, TypeError) as error:
        raise UsageError(f"{path} is corrupted, or is not a run's config ({error!r}).") from error


def _override_config(
    config: Config, overrides: Mapping[str, Any], source_description: str
) -> Config:
    """Return `config` with `overrides`, or raise if they change a setting that is fixed on resume.

    `source_description` says in the message where the overrides come from.
    """
    values = config.to_dict()
    saved_values = flatten_keys(values)
    changeable_keys = _list_changeable_keys(config)

    def check_unchanged(new_values: Mapping[str, Any], keys: Iterable[str]) -> None:
        for key in keys:
            saved_value = saved_values.get(key, "unset")
            if key in new_values and key not in changeable_keys and new_values[key] != saved_value:
                raise UsageError(
                    f"{key.removesuffix('.name')}={new_values[key]!s:.60}{source_description} "
                    f"conflicts with the saved value {saved_value!s:.60}. A resumed run can "
                    f"override only {', '.join(changeable_keys)}."
                )

    check_unchanged(flatten_keys(overrides), CLASS_KEYS)
    if overrides["env"].get("map") and "layout" not in overrides["env"]:
        values["env"].pop("layout", None)  # read the map file again, to detect an edit
    # Only the budget keys use `apply_overrides`, since repeating a saved value must be a no-op.
    budget_overrides = {key: overrides[key] for key in BUDGET_KEYS if key in overrides}
    new_config = parse_config(apply_overrides(merge_dicts(values, overrides), budget_overrides))
    new_values = flatten_keys(new_config.to_dict())
    check_unchanged(new_values, new_values)
    return new_config


def _list_changeable_keys(config: Config) -> list[str]:
    settings = list_config_settings(type(config.agent), type(config.env))
    keys = [key for key, setting in settings.items() if setting.spec.scope is not Scope.RESULTS]
    keys.remove("run_dir")
    return [*BUDGET_KEYS, *keys]
