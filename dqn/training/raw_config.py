"""Merging the user's overrides with the YAML file that `config=` names."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dqn.config.algorithms import BUILTIN_ALGORITHMS, get_settings_class
from dqn.config.env_names import is_env_or_factory
from dqn.config.identity import is_non_base_setting
from dqn.config.merge import apply_overrides, flatten_keys, nest_keys
from dqn.config.schema import ENV_SETTINGS_BY_SOURCE
from dqn.config.unused_settings import SAVED_VALUES_KEY, SavedValues
from dqn.config.yaml_io import read_yaml
from dqn.core.fields import list_settings
from dqn.core.registry import is_registered
from dqn.storage.import_policy import (
    check_env_is_allowed,
    import_saved_components,
    list_env_names,
    parse_allowed_modules,
)
from dqn.storage.run_directory import CURVES_FILE
from dqn.utils.errors import UsageError

# The keys that `train` accepts but that are not part of a config, with their help text.
TRAIN_ONLY_KEYS = {
    "config": "YAML file of keys, which the keys on the command line override",
    "resume": "run directory to continue; a larger total_steps extends the run",
    "allow": "comma-separated modules that a resumed run or its config.yaml may import",
}


def load_raw_config(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `overrides` as nested dicts, merged over the file that its key `config` names."""
    raw_config = nest_keys(overrides)
    config_path = raw_config.pop("config", None)
    if config_path is not None:
        if not isinstance(config_path, str | os.PathLike):
            raise UsageError(f"config takes the path of a YAML file, not {config_path!r}.")
        path = Path(config_path).expanduser()
        file_values = _read_config_file(path)
        is_saved_config = (
            "algorithm" in file_values["agent"] or (path.parent / CURVES_FILE).exists()
        )
        if is_saved_config:
            _prepare_saved_config(file_values, raw_config, path)
            raw_config[SAVED_VALUES_KEY] = SavedValues(file_values)
        raw_config = apply_overrides(file_values, raw_config)
    if raw_config.get("resume") is None:
        raw_config.pop("resume", None)
    else:  # a resumed run has its own saved values
        raw_config.pop(SAVED_VALUES_KEY, None)
    return raw_config


def _read_config_file(path: Path) -> dict[str, Any]:
    values = read_yaml(path)
    for section in ("agent", "env", "eval"):
        if section in values and values[section] is None:  # all of its lines are commented out
            del values[section]
    key_counts: Counter[str] = Counter()
    for key, value in values.items():  # a key may be written both dotted and nested
        key_counts.update(flatten_keys(nest_keys({key: value})).keys())
    for key, count in key_counts.items():
        if count > 1:
            raise UsageError(f"{key} is set twice in {path}.")
    nested_values = nest_keys(values)
    if "config" in nested_values:
        raise UsageError(
            f"{path} sets config={nested_values['config']}, but config files cannot be chained."
        )
    return nested_values


def _prepare_saved_config(
    values: dict[str, Any], raw_config: Mapping[str, Any], path: Path
) -> None:
    """Adapt a saved config.yaml's `values` in place for a new run, and enforce `allow`."""
    for section in ("agent", "env"):
        name = raw_config[section].get("name")
        if isinstance(name, str) and name != values[section].get("name", name):
            raise UsageError(
                f"{path} sets every key of {section}={values[section]['name']}, so "
                f"{section}={name} cannot override it."
            )
    allowed_modules = parse_allowed_modules(raw_config.get("allow", ()))
    import_saved_components(values["agent"], allowed_modules)
    check_env_is_allowed(
        [values["env"].get("name"), *list_env_names(values["env"])], allowed_modules
    )

    algorithm = values["agent"].pop("algorithm", None)
    if algorithm in BUILTIN_ALGORITHMS or is_registered(algorithm):
        _add_missing_settings(values["agent"], get_settings_class(algorithm))
    env_source = str(values["env"].pop("source", None))
    if env_source in ENV_SETTINGS_BY_SOURCE:
        _add_missing_settings(values["env"], ENV_SETTINGS_BY_SOURCE[env_source])
    if env_source == "factory":
        if not is_env_or_factory(raw_config["env"].get("name")):
            raise UsageError(
                f"The environment of {path} was a factory or an instance: pass it again as env."
            )
        for key in ("id", "kwargs"):
            values["env"].pop(key, None)
    for key in ("run_dir", "resume", "allow", "sweep"):
        values.pop(key, None)


def _add_missing_settings(section: dict[str, Any], settings_class: type) -> None:
    """Give each setting that is newer than the file its class default, not the preset's value."""
    for setting in list_settings(settings_class).values():
        if is_non_base_setting(setting):
            section.setdefault(setting.name, setting.default)
