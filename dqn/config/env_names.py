"""Resolving `env=VALUE`, which is a catalog name, a Gymnasium id or the name of an Atari game."""

import re
from pathlib import Path
from typing import Any

from dqn.config import catalog
from dqn.envs.settings import ATARI_ID_PATTERN
from dqn.utils.errors import UsageError, create_unknown_name_error

BUILTIN_ENV_MODULE = "dqn.worlds"  # registers the built-in environments with Gymnasium


def is_env_or_factory(value: object) -> bool:
    """Return whether `env=value` is a factory or an environment, and not a name."""
    return callable(value) or hasattr(value, "step")


def find_catalog_name(env_id: str | None) -> str | None:
    """Return the name of the built-in environment with the Gymnasium id `env_id`, if any."""
    for name in catalog.list_names("env"):
        if env_id and catalog.read_entry("env", name)["defaults"]["env"].get("id") == env_id:
            return name
    return None


def resolve_env_name(value: object, env_section: dict[str, Any]) -> str:
    """Return the catalog name for `env=value`, and put the id or game into `env_section`.

    The id of a catalog entry resolves to that entry, so CartPole-v1 gets cartpole's presets.
    """
    if not isinstance(value, str):
        raise UsageError(
            "env must be a name, a Gymnasium id, an environment or a function that creates one, "
            f"such as lambda: gymnasium.make('CartPole-v1'); not {value!r}."
        )
    if value == "pong" and str(env_section.get("game", value)).lower() != "pong":
        raise UsageError(
            f"env=pong has presets tuned for Pong, so env.game={env_section['game']} is not "
            "allowed. For another game, start a new run with env=atari. To keep the protocol of "
            "env=pong, add env.repeat_action_probability=0 env.noop_max=30."
        )
    catalog_names = catalog.list_names("env")
    if value in catalog_names:
        if "id" not in env_section or catalog.read_entry("env", value)["source"] != "gymnasium":
            return value
    elif Path(value).suffix and Path(value).is_file():
        raise UsageError(f"To train on the map in {value}, use env=grid env.map={value}.")
    elif re.search(r"-v\d+$|[:/]", value):
        env_section.setdefault("id", value)
    elif value.lower() not in catalog_names and _is_atari_game(value):
        env_section.setdefault("id", f"ALE/{value}-v5")
    elif value.lower() == "pong":
        raise UsageError(
            f"env={value} is ambiguous. Use env=pong for the presets tuned for Pong, or "
            "env=ALE/Pong-v5 for sticky actions."
        )
    else:
        raise create_unknown_name_error("environment", value, catalog_names)
    return _resolve_gymnasium_id(env_section)


def _resolve_gymnasium_id(env_section: dict[str, Any]) -> str:
    """Return the catalog name for `env_section["id"]`. An ALE id is replaced by its game."""
    env_id = str(env_section["id"])
    if env_id.startswith("dqn/"):
        env_id = env_section["id"] = f"{BUILTIN_ENV_MODULE}:{env_id}"
    if match := re.fullmatch(r"(?:ale_py:)?ALE/(\w+)-v5", env_id):
        if "game" in env_section:
            raise UsageError(
                f"{env_id} already specifies the game, so env.game={env_section['game']} is not "
                "allowed. Remove env.game, or use env=atari."
            )
        del env_section["id"]
        env_section["game"] = match[1]
        return "atari"
    if name := find_catalog_name(env_id):
        return name
    match = re.fullmatch(ATARI_ID_PATTERN, env_id)
    if match and _is_atari_game(match[1]) and not _is_registered_by_user(env_id):
        overrides = f"env=atari env.game={match[1]}"
        if env_id.endswith("4"):
            overrides += ", with env.repeat_action_probability=0 for the protocol of v4"
        raise UsageError(f"For {env_id}, use {overrides}.")
    return "gym"


def _is_registered_by_user(env_id: str) -> bool:
    """Return whether `env_id` is an environment that only shares its name with an Atari game."""
    from gymnasium import registry  # slow to import

    return env_id in registry and not str(registry[env_id].entry_point).startswith("ale_py")


def _is_atari_game(name: str) -> bool:
    from dqn.envs.atari import find_rom  # slow to import

    return find_rom(name) is not None
