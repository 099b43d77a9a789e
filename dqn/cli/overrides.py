"""Parsing KEY=VALUE arguments, which follow Hydra's override grammar."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dqn.core.registry import COMPONENT_KEYS
from dqn.utils.errors import UsageError, create_unknown_name_error

HELP_FLAGS = ("-h", "--help")
# Paths and names bypass the grammar, which would parse 007 as 7 and reject non-ASCII characters.
STRING_KEYS = {
    "run_dir",
    "resume",
    "config",
    "env.id",
    "env.game",
    "env.map",
    "allow",
    *(f"agent.{key}" for key in COMPONENT_KEYS),
}
UNSPLIT_STRING_KEYS = ("run_dir", "allow")  # even in a sweep, a comma is part of the value
STRING_ITEM_PATTERN = (
    r""",(\s*(?P<quote>['"])(?P<quoted>.*?)(?P=quote)\s*(?=,|$)|(?P<unquoted>[^,]*))"""
)
EVALUATION_KEYS = ("seed", "device", "allow", "eval.episodes", "eval.epsilon", "eval.max_steps")


class SweepOverrides(NamedTuple):
    """The arguments of `dqn train -m`."""

    fixed_values: dict[str, Any]
    grid: dict[str, Iterator[object]]  # the keys that have several values


def has_help_flag(arguments: Sequence[str]) -> bool:
    return any(flag in arguments for flag in HELP_FLAGS)


def parse_overrides(arguments: Sequence[str]) -> dict[str, Any]:
    """Return the value of each key in `arguments`. A key with several values is an error."""
    overrides = _parse_arguments(arguments, split_strings=False)
    for key, value in overrides.items():
        if isinstance(value, Iterator):
            raise UsageError(
                f"{key} takes one value. Write a list as [64,64] and a number as 1000000 or 1e6, "
                "or add -m to dqn train to sweep over the values."
            )
    return overrides


def parse_sweep_overrides(arguments: Sequence[str]) -> SweepOverrides:
    """Return the keys in `arguments` that have one value, and those that have several."""
    overrides = _parse_arguments(arguments, split_strings=True)
    grid = {key: value for key, value in overrides.items() if isinstance(value, Iterator)}
    fixed_values = {key: value for key, value in overrides.items() if key not in grid}
    return SweepOverrides(fixed_values, grid)


def parse_evaluation_overrides(arguments: Sequence[str]) -> dict[str, Any]:
    """Return the overrides of `dqn evaluate` and `dqn play`, which accept only some keys."""
    overrides = parse_overrides(arguments)
    for key in overrides:
        if key not in EVALUATION_KEYS and not key.startswith("env."):
            raise create_unknown_name_error("key", key, EVALUATION_KEYS)
    return overrides


def _parse_arguments(arguments: Sequence[str], split_strings: bool) -> dict[str, object]:
    """Return the value of each key, as an iterator if it has several values.

    If `split_strings`, commas also separate the values of the `STRING_KEYS`.
    """
    overrides: dict[str, object] = {}
    for argument in arguments:
        if argument in HELP_FLAGS:
            continue
        key, text = _split_argument(argument)
        if key not in STRING_KEYS or text == "null":
            overrides[key] = _parse_value(key, text)
        elif key in UNSPLIT_STRING_KEYS:
            overrides[key] = text
        else:
            overrides[key] = _parse_string(key, text, split_strings)
    return overrides


def _parse_string(key: str, text: str, split_commas: bool) -> object:
    """Return the value of one of the `STRING_KEYS`, or an iterator over its several values."""
    if re.fullmatch(r"(sort|shuffle)\(.*\)", text):
        return _parse_value(key, text)
    if match := re.fullmatch(r"choice\((.*)\)", text):
        return _iterate_strings(match[1])
    return _iterate_strings(text) if split_commas and "," in text else text


def _iterate_strings(text: str) -> Iterator[str | None]:
    """Yield the comma-separated items of `text`. A quoted item may contain commas."""
    for match in re.finditer(STRING_ITEM_PATTERN, f",{text}"):
        if match["quote"]:
            yield match["quoted"]
        else:
            item = match["unquoted"].strip()
            yield None if item == "null" else item


def _split_argument(argument: str) -> tuple[str, str]:
    """Return the key and the unparsed value of a KEY=VALUE `argument`."""
    key, separator, text = argument.partition("=")
    key = key.lstrip("+")  # Hydra requires this prefix on a new key; here it is optional
    for path_key in ("config", "resume"):
        if key.startswith(f"--{path_key}"):
            raise UsageError(f"Write {path_key}=PATH without dashes, not {argument!r}.")
    if not separator or not key or key.startswith("-"):
        raise UsageError(f"Expected KEY=VALUE, such as seed=1, not {argument!r}. See --help.")
    return key, text


def _parse_value(key: str, text: str) -> object:
    """Parse integers, booleans and names here, and all other values with Hydra.

    Importing Hydra takes a sixth of a tabular run's wall-clock time, and most runs do not need it.
    """
    if text in ("true", "false"):
        return text == "true"
    if re.fullmatch("0|[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch("[a-z][a-z0-9_]*", text) and text not in ("null", "inf", "nan"):
        return text
    from dqn.cli.hydra_grammar import parse_hydra_value

    return parse_hydra_value(key, text)
