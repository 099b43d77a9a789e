"""Parsing a value with Hydra's override grammar. Hydra is slow to import."""

from itertools import accumulate, islice

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import QuotedString
from hydra.errors import HydraException

from dqn.config.size_limits import MAX_NESTING_DEPTH
from dqn.sweeps.settings import MAX_RUNS
from dqn.utils.errors import UsageError


def parse_hydra_value(key: str, text: str) -> object:
    """Return the value that `text` denotes, or an iterator over the values if it is a sweep.

    `key` appears only in the error message.
    """
    depths = accumulate((character in "[{(") - (character in "]})") for character in text)
    if max(depths, default=0) > MAX_NESTING_DEPTH:
        raise UsageError(
            f"The value of {key:.60} is nested deeper than the limit of {MAX_NESTING_DEPTH} levels."
        )
    try:
        override = OverridesParser.create().parse_override(f"value={text}")
        if not override.is_sweep_override():
            return override.value()
        if not (override.is_choice_sweep() or override.is_range_sweep()):
            raise ValueError("Only choice and range sweeps are supported.")
        # One value above the limit suffices to reject a huge range without expanding it.
        choices = list(islice(override.sweep_iterator(), MAX_RUNS + 1))
    except (HydraException, RecursionError, ValueError) as error:
        raise UsageError(
            f"Cannot parse the value of {key}: {text!r:.200}. Write a number, true or false, a "
            "name, a [list] or a 'quoted string'."
        ) from error
    return map(_unwrap_quoted_strings, choices)


def _unwrap_quoted_strings(value: object) -> object:
    if isinstance(value, list):
        return [_unwrap_quoted_strings(item) for item in value]
    if isinstance(value, dict):
        return {key: _unwrap_quoted_strings(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
