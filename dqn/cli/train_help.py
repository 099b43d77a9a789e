"""The text of `dqn train --help`, generated from the catalog and the settings' declarations."""

import json
from collections.abc import Mapping
from operator import attrgetter

from dqn.config.catalog import Group, list_names, read_entry
from dqn.config.resolve import DEFAULT_AGENT, DEFAULT_ENV, resolve_config
from dqn.config.schema import RunSettings
from dqn.core.fields import list_settings
from dqn.sweeps.settings import SweepSettings
from dqn.training.raw_config import TRAIN_ONLY_KEYS, load_raw_config

MAX_NAME_COLUMN_WIDTH = 36
USAGE = "usage: dqn train [-m] [agent=NAME] [env=NAME] [KEY=VALUE ...]"
EXAMPLES = """examples:
  dqn train agent=q_learning env=taxi
  dqn train agent=dqn env=taxi seed=3 agent.learning_rate=3e-3 env.kwargs.is_rainy=true
  dqn train agent=fast_dqn env=pong
  dqn train agent=dqn env=atari env.game=breakout device=cuda
  dqn train resume=runs/RUN total_steps=2e6
  dqn train -m agent=q_learning,dqn env=taxi seed=0,1,2,3,4

To list the agent.* and env.* keys with their values: dqn train agent=dqn env=pong --help"""


def format_help(overrides: Mapping[str, object]) -> str:
    """Return the help for the config that `overrides` selects, or else the general help."""
    if overrides and "resume" not in overrides:
        return _format_config_help(overrides)
    return _format_general_help()


def _format_general_help() -> str:
    """Return the help that lists the agents, the environments and the keys of every run."""
    sections = [
        USAGE,
        _format_section(f"agents (default: {DEFAULT_AGENT})", _read_descriptions("agent")),
        _format_section(f"environments (default: {DEFAULT_ENV})", _read_descriptions("env")),
        _format_section("keys", _get_help_texts(RunSettings) | TRAIN_ONLY_KEYS),
        _format_section(
            "sweep keys (-m trains every combination of values such as A,B,C or range(0,5))",
            _get_help_texts(SweepSettings, "sweep."),
        ),
        EXAMPLES,
    ]
    return "\n\n".join(sections)


def _format_config_help(overrides: Mapping[str, object]) -> str:
    """Return the help that lists every key with the value that it has under `overrides`."""
    config, env_spec = resolve_config(load_raw_config(overrides))
    env_spec.close()
    sections = [
        _format_settings(f"agent={config.agent_name}", config.agent, "agent."),
        _format_settings(f"env={config.env_name}", config.env, "env."),
        _format_settings("run", config.run, ""),
    ]
    return "\n\n".join(sections)


def _read_descriptions(group: Group) -> dict[str, str]:
    return {name: read_entry(group, name)["about"] for name in list_names(group)}


def _get_help_texts(settings_class: type, prefix: str = "") -> dict[str, str]:
    return {key: setting.spec.doc for key, setting in list_settings(settings_class, prefix).items()}


def _format_settings(title: str, settings: object, prefix: str) -> str:
    """Return a section that shows each value of the dataclass `settings` as a valid argument."""
    rows = {}
    for key, help_text in _get_help_texts(type(settings)).items():
        value = attrgetter(key)(settings)
        value_text = json.dumps(value, separators=(",", ":")).strip('"')
        rows[f"{prefix}{key}={value_text}"] = help_text
    return _format_section(title, rows)


def _format_section(title: str, rows: Mapping[str, str]) -> str:
    width = min(max(map(len, rows), default=0), MAX_NAME_COLUMN_WIDTH)
    lines = [f"  {name:<{width}}  {text}" for name, text in rows.items()]
    return "\n".join([f"{title}:", *lines])
