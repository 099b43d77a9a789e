"""Plots of an agent's Q-values. They use only `Agent.q_values`, so they work for every agent."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from dqn.core.agent import Agent
from dqn.envs.layout import StateLayout
from dqn.mdp.exact_evaluation import ExactEvaluator
from dqn.mdp.fixed_points import uses_munchausen
from dqn.utils.formatting import format_count
from dqn.visualization.blackjack_plot import compute_action_gaps, draw_blackjack_plot
from dqn.visualization.colors import ColorScale
from dqn.visualization.grid_plot import compute_floor_mask, draw_grid_plot
from dqn.visualization.taxi_plot import NONTERMINAL_MASK, draw_taxi_plot

ERROR_LEGEND = "blue: underestimated, red: overestimated"


def draw_plots(
    agent: Agent, layout: StateLayout, exact_evaluator: ExactEvaluator | None
) -> dict[str, Image.Image]:
    """Return the plot "values" and, if Q* is known, the plot "error"."""
    title_suffix = _format_title_suffix(agent.steps, agent.episodes)
    if layout.kind == "blackjack":
        title = f"Strategy {title_suffix}"
        return {"values": draw_blackjack_plot(compute_action_gaps(agent), title)}

    q_table = exact_evaluator.compute_masked_q_table() if exact_evaluator else agent.q_table()
    scale = _create_value_scale(layout, [q_table])
    plots = {"values": _draw_values(layout, q_table, scale, title_suffix)}

    q_star = exact_evaluator.fixed_point_q_values if exact_evaluator else None
    if q_star is not None:
        quantity = "Error vs. Munchausen Q*" if uses_munchausen(agent.settings) else "Error"
        title = f"{quantity} {title_suffix}"
        if layout.kind == "taxi":
            plots["error"] = _draw_taxi_errors(q_table, q_star, title)
        else:
            plots["error"] = _draw_grid_errors(layout, q_table, q_star, title)
    return plots


def draw_value_plots(
    layout: StateLayout, evaluators: Sequence[ExactEvaluator]
) -> list[Image.Image]:
    """Return the plot "values" of each evaluator's agent, all on one color scale."""
    snapshots = [
        (evaluator.agent.steps, evaluator.agent.episodes, evaluator.compute_masked_q_table())
        for evaluator in evaluators
    ]
    return draw_value_snapshots(layout, snapshots)


def draw_value_snapshots(
    layout: StateLayout, snapshots: Sequence[tuple[int, int, np.ndarray]]
) -> list[Image.Image]:
    """Return a grid or Taxi plot for each `(steps, episodes, q_table)`, all on one color scale."""
    scale = _create_value_scale(layout, [q_table for _, _, q_table in snapshots])
    return [
        _draw_values(layout, q_table, scale, _format_title_suffix(steps, episodes))
        for steps, episodes, q_table in snapshots
    ]


def _format_title_suffix(steps: int, episodes: int) -> str:
    return f"after {format_count(steps, 'step')}, {format_count(episodes, 'episode')}"


def _create_value_scale(layout: StateLayout, q_tables: Sequence[np.ndarray]) -> ColorScale:
    if layout.kind != "taxi":
        return _create_grid_scale(layout, np.concatenate(q_tables, axis=1))
    values = np.array([q_table[NONTERMINAL_MASK].max(axis=1) for q_table in q_tables])
    return ColorScale.from_values(values, "Q-value of the greedy action")


def _create_grid_scale(layout: StateLayout, q_table: np.ndarray) -> ColorScale:
    """Return a color scale for `q_table` that clips low outliers.

    The few actions that step off a cliff would otherwise compress all other values into one color.
    """
    values = q_table[compute_floor_mask(layout)]
    lower_quartile, high = np.quantile(values, [0.25, 1])
    low = values.min()
    if high > lower_quartile:
        low = max(low, lower_quartile - 2 * (high - lower_quartile))
    label = "Q-value (clipped at the low end)" if low > values.min() else "Q-value"
    return ColorScale.from_values(np.array([low, high]), f"{label}; red: greedy path")


def _draw_values(
    layout: StateLayout, q_table: np.ndarray, scale: ColorScale, title_suffix: str
) -> Image.Image:
    if layout.kind == "taxi":
        title = f"Values and policy {title_suffix}"
        return draw_taxi_plot(q_table.max(axis=1), q_table.argmax(axis=1), scale, title)
    return draw_grid_plot(layout, q_table, scale, f"Values {title_suffix}", show_policy=True)


def _draw_grid_errors(
    layout: StateLayout, q_table: np.ndarray, q_star: np.ndarray, title: str
) -> Image.Image:
    errors = q_table - q_star
    scale = ColorScale.from_errors(errors[compute_floor_mask(layout)], f"Q - Q*  ({ERROR_LEGEND})")
    return draw_grid_plot(layout, errors, scale, title, show_policy=False)


def _draw_taxi_errors(q_table: np.ndarray, q_star: np.ndarray, title: str) -> Image.Image:
    policy = q_table.argmax(axis=1)
    errors = q_table.max(axis=1) - q_star[np.arange(len(policy)), policy]
    label = f"Q - Q* of the greedy action ({ERROR_LEGEND})"
    scale = ColorScale.from_errors(errors[NONTERMINAL_MASK], label)
    return draw_taxi_plot(errors, policy, scale, title)
