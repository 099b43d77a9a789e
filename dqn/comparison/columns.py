"""The titles, definitions and cell formats of the printed results table."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from dqn.utils.formatting import format_count

type Row = Mapping[str, Any]  # a row of the DataFrame that `compare` returns


class Column(NamedTuple):
    """A printed column. `format_cell` returns "" for a row to which the column does not apply."""

    title: str
    format_cell: Callable[[Row], str]
    definition: str = ""  # empty if the title suffices


def format_number(value: float) -> str:
    """Return `value` with three significant digits or all of its integer digits; "" for NaN."""
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def format_gamma(gamma: float) -> str:
    """Return `gamma` without rounding, which could hide a difference; "" for NaN."""
    return "" if math.isnan(gamma) else str(gamma).removesuffix(".0")


def _format_estimate(row: Row, key: str) -> str:
    value, low, high = (format_number(row[key + suffix]) for suffix in ("", "_low", "_high"))
    return f"{value} [{low}, {high}]" if low else value


def _format_episode_count(count: float) -> str:
    return format_count(round(count), "episode") if count else ""


def _format_integer(value: float) -> str:
    return "" if math.isnan(value) else f"{value:,.0f}"


def _format_percentage(fraction: float) -> str:
    return "" if math.isnan(fraction) else f"{fraction:.0%}"


GAMMA_COLUMN = Column(
    "Discount (gamma)",
    lambda row: format_gamma(row["gamma"]),
    "The agent's discount factor. It does not apply to the returns, which are undiscounted.",
)
COLUMNS = (
    Column("Agent", lambda row: row["label"]),
    Column("Seeds", lambda row: _format_integer(row["seeds"]), "The number of runs in the row."),
    GAMMA_COLUMN,
    Column(
        "Mean return",
        lambda row: _format_estimate(row, "mean"),
        "The sum of rewards in an episode of the final greedy policy, averaged over the seeds.",
    ),
    Column(
        "Interquartile mean return",
        lambda row: _format_estimate(row, "iqm"),
        "The mean return without the best and the worst quarter of the seeds (IQM).",
    ),
    Column(
        "Human-normalized score",
        lambda row: _format_percentage(row["human_normalized"]),
        "The mean return on a scale from random play (0%) to a human's (100%).",
    ),
    Column(
        "Stopped at eval.max_steps",
        lambda row: _format_episode_count(row["unfinished_episodes"]),
        "The evaluation episodes that had not ended by the step limit.",
    ),
    Column(
        "Success rate",
        lambda row: _format_percentage(row["success_rate"]),
        "The fraction of evaluation episodes in which the environment reported a success.",
    ),
    Column(
        "Gap to optimal return",
        lambda row: format_number(row["regret"]),
        "The optimal policy's return minus the mean return (regret). 0 is optimal.",
    ),
    Column("Training steps", lambda row: _format_integer(row["steps"])),
    Column("Training seconds", lambda row: format_number(row["train_seconds"])),
    Column(
        "Q-value error",
        lambda row: format_number(row["q_error"]),
        "The mean of |Q - Q*| over all actions of the reachable states. Q* is the table of exact "
        "optimal values. A policy can be optimal with a large error, if it ranks the best action "
        "first.",
    ),
    Column(
        "Seeds ever optimal",
        lambda row: _format_integer(row["seeds_optimal"]),
        "The number of runs whose greedy policy was optimal at some log step.",
    ),
    Column("Steps until optimal", lambda row: _format_integer(row["steps_to_optimal"])),
    Column("Seconds until optimal", lambda row: format_number(row["seconds_to_optimal"])),
    Column(
        "Parameters",
        lambda row: _format_integer(row["parameters"]),
        "The number of learned values: a table's entries or a network's weights.",
    ),
    Column("Memory (MB)", lambda row: format_number(row["memory_mb"])),
)
