"""Scheduling the next log step or evaluation."""

import math
from typing import NamedTuple

from dqn.core.budget import Budget
from dqn.utils.arithmetic import divide_rounding_up


class Threshold(NamedTuple):
    """An event is due when the run reaches either count."""

    steps: float
    episodes: float


def compute_next_threshold(
    steps: int, episodes: int, budget: Budget, step_interval: int | None, events_per_run: int
) -> Threshold:
    """Return when a periodic event is next due. It is always due at the end of the budget.

    Without a `step_interval`, `events_per_run` events are spread evenly over the budget.
    """
    if step_interval:
        next_multiple = (steps // step_interval + 1) * step_interval
        next_steps = min(next_multiple, budget.total_steps or math.inf)
        return Threshold(next_steps, budget.total_episodes or math.inf)
    return Threshold(
        _compute_next_count(steps, budget.total_steps, events_per_run),
        _compute_next_count(episodes, budget.total_episodes, events_per_run),
    )


def _compute_next_count(count: int, total: int | None, events_per_run: int) -> float:
    if total is None:
        return math.inf
    past_event_count = count * events_per_run // total
    return divide_rounding_up((past_event_count + 1) * total, events_per_run)
