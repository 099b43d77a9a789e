"""The catalog: the built-in agents, environments and presets, one YAML file each in configs/."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

from dqn.config.yaml_io import read_yaml
from dqn.utils.errors import create_unknown_name_error

type Group = Literal["agent", "env"]

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
# configs/ is inside the package in a wheel, and next to it in a checkout.
CONFIG_DIRECTORY = _PACKAGE_DIRECTORY / "configs"
if not CONFIG_DIRECTORY.is_dir():
    CONFIG_DIRECTORY = _PACKAGE_DIRECTORY.parent / "configs"


@cache
def list_names(group: Group) -> tuple[str, ...]:
    """Return the sorted names of the built-in agents or environments."""
    return tuple(sorted(path.stem for path in (CONFIG_DIRECTORY / group).glob("*.yaml")))


def read_entry(group: Group, name: object) -> dict[str, Any]:
    """Return the catalog entry `name`: the content of an agent's or an environment's YAML file."""
    if name not in list_names(group):
        category = "environment" if group == "env" else group
        raise create_unknown_name_error(category, name, list_names(group))
    return read_yaml(CONFIG_DIRECTORY / group / f"{name}.yaml")


def read_inheritance_chain(agent_name: str) -> dict[str, dict[str, Any]]:
    """Return a dict from name to entry for an agent and its `extends` ancestors, root first."""
    entry = read_entry("agent", agent_name)
    ancestors = read_inheritance_chain(entry["extends"]) if "extends" in entry else {}
    return ancestors | {agent_name: entry}


def read_preset(agent_name: str, env_name: str) -> dict[str, Any]:
    """Return the settings that are tuned for this agent and environment, if there are any."""
    path = CONFIG_DIRECTORY / "preset" / agent_name / f"{env_name}.yaml"
    return read_yaml(path) if path.is_file() else {}
