"""The comparison as a Matplotlib figure for a paper, with one row of charts per section."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib import rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dqn.comparison.chart_style import (
    COLORS,
    MAX_CHARTED_GROUPS,
    compute_return_limits,
    needs_log_axis,
)
from dqn.comparison.grouping import EnvSection, RunGroup
from dqn.comparison.notes import format_chart_label
from dqn.comparison.run_results import GREEDY_RETURN_CURVE
from dqn.comparison.statistics import MeanCurve, estimate_iqm
from dqn.comparison.table_formats import replace_unprintable
from dqn.utils.errors import UsageError

MAX_SECTIONS = 24
RC_PARAMS: Any = {
    "font.size": 9,
    "text.parse_math": False,  # a label may contain dollar signs
    "pdf.fonttype": 42,  # TrueType, since publishers reject the default Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
}
OPTIMUM_STYLE: dict[str, Any] = {
    "color": "#555555",
    "linestyle": "--",
    "linewidth": 0.8,
    "zorder": 0,
}


def render_figure(sections: list[EnvSection], file_format: str) -> bytes:
    """Return the content of a figure file. `file_format` is "pdf", "png" or "svg"."""
    if len(sections) > MAX_SECTIONS:
        raise UsageError(f"A figure shows up to {MAX_SECTIONS} environments, not {len(sections)}.")
    buffer = io.BytesIO()
    with rc_context(RC_PARAMS):
        figure = Figure((10, 2.9 * len(sections)), dpi=150, layout="constrained")
        axes_rows = figure.subplots(len(sections), 3, squeeze=False, width_ratios=(3, 3, 2))
        for section, axes_row in zip(sections, axes_rows, strict=True):
            _draw_section(section, *axes_row)
        figure.savefig(buffer, format=file_format)
    return buffer.getvalue()


def _draw_section(section: EnvSection, step_axes: Axes, time_axes: Axes, final_axes: Axes) -> None:
    groups = section.groups[:MAX_CHARTED_GROUPS]
    curves = [group.compute_mean_curve(GREEDY_RETURN_CURVE) for group in groups]
    for curve, color in zip(curves, COLORS, strict=False):
        if curve:
            _draw_curve(step_axes, curve.steps, curve, color)
            _draw_curve(time_axes, curve.seconds, curve, color)
    _draw_final_returns(
        final_axes, groups, [format_chart_label(section, group) for group in groups]
    )

    if not np.isnan(section.optimal_return):
        step_axes.axhline(section.optimal_return, label="optimum", **OPTIMUM_STYLE)
        time_axes.axhline(section.optimal_return, **OPTIMUM_STYLE)
        final_axes.axvline(section.optimal_return, **OPTIMUM_STYLE)
        step_axes.legend(frameon=False, loc="lower right")

    _set_x_scale(step_axes, groups, "steps")
    _set_x_scale(time_axes, groups, "train_seconds")
    step_axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    time_axes.xaxis.set_major_formatter("{x:g}")
    mean_returns = [curve.mean.value for curve in curves if curve]
    y_limits = compute_return_limits(mean_returns, section.optimal_return)
    step_axes.set(xlabel="Steps", ylabel=GREEDY_RETURN_CURVE, ylim=y_limits)
    time_axes.set(xlabel="Seconds", ylim=y_limits)

    title = textwrap.shorten(replace_unprintable(section.label), 70)
    if len(groups) < len(section.groups):
        title += f" (the best {len(groups)} of {len(section.groups)})"
    step_axes.set_title(title, loc="left", weight="bold")


def _draw_curve(axes: Axes, x_values: np.ndarray, curve: MeanCurve, color: str) -> None:
    marker = "." if len(x_values) == 1 else ""
    axes.plot(x_values, curve.mean.value, color=color, marker=marker)
    axes.fill_between(
        x_values, curve.mean.low, curve.mean.high, color=color, alpha=0.15, linewidth=0
    )


def _draw_final_returns(axes: Axes, groups: list[RunGroup], labels: list[str]) -> None:
    """Draw a row for each group, with a tick per seed and the IQM with its confidence interval."""
    for row, (group, color) in enumerate(zip(groups, COLORS, strict=False)):
        returns = group.final_returns
        iqm = estimate_iqm(returns)
        axes.plot(returns, np.full(len(returns), row), "|", color=color, markersize=11)
        interval = [iqm.low, iqm.high]
        axes.plot(interval, [row, row], color=color, linewidth=5, alpha=0.35, solid_capstyle="butt")
        axes.plot(iqm.value, row, "o", color=color)

    wrapped_labels = [
        textwrap.fill(replace_unprintable(label), 30, max_lines=2, placeholder=" ...")
        for label in labels
    ]
    axes.set_yticks(range(len(groups)), wrapped_labels)
    for tick_label, color in zip(axes.get_yticklabels(), COLORS, strict=False):
        tick_label.set_color(color)
    axes.set(ylim=(len(groups) - 0.5, -0.5), xlabel="Final return: IQM and seeds")
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.locator_params(axis="x", nbins=4)


def _set_x_scale(axes: Axes, groups: list[RunGroup], metric_name: str) -> None:
    """Select a linear or logarithmic x axis for curves that end at the metric `metric_name`."""
    if needs_log_axis([group.collect_metric(metric_name).mean() for group in groups]):
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        axes.locator_params(axis="x", nbins=4)
