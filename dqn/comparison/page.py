"""The comparison as a self-contained HTML report, from the template page.html and page.js."""

import itertools
import math
from collections.abc import Iterable
from importlib.resources import files
from typing import NamedTuple

import jinja2
import numpy as np
import pandas as pd

from dqn.comparison.chart_style import (
    COLORS,
    MAX_CHARTED_GROUPS,
    compute_return_limits,
    needs_log_axis,
)
from dqn.comparison.columns import format_number
from dqn.comparison.grouping import EnvSection, RunGroup
from dqn.comparison.notes import format_chart_label
from dqn.comparison.policy_comparison import PolicyComparison, compare_policies
from dqn.comparison.run_results import CURVE_TAGS, GREEDY_RETURN_CURVE, ExcludedRuns
from dqn.comparison.statistics import Estimate, MeanCurve, estimate_improvement_probability
from dqn.comparison.table_formats import METHOD_DESCRIPTION, FormattedTable, format_section_table
from dqn.storage.import_policy import Allow
from dqn.utils.formatting import format_count

# An entry is None on the diagonal, and wherever all runs of both groups have the same return.
type ImprovementMatrix = list[list[Estimate[float] | None]]

MAX_SECTIONS_WITH_POLICIES = 4


class _SectionContent(NamedTuple):
    """The template variables of one section."""

    label: str
    table: FormattedTable
    charted_groups: list[RunGroup]
    curve_names: list[str]
    chart_data: dict[str, object]  # the JSON input of page.js
    improvement_matrix: ImprovementMatrix
    has_model: bool
    policies: PolicyComparison | None


def render_page(
    sections: list[EnvSection], table: pd.DataFrame, excluded_runs: ExcludedRuns, allow: Allow
) -> str:
    """Return the HTML report. It embeds Plotly and all images, so it works offline."""
    labels_with_model = [
        section.label for section in sections if math.isfinite(section.optimal_return)
    ]
    contents = []
    for section in sections:
        groups = [
            group._replace(label=format_chart_label(section, group))
            for group in section.groups[:MAX_CHARTED_GROUPS]
        ]
        rows = table[table["environment"] == section.label].head(len(groups))
        curves = [_compute_mean_curves(group) for group in groups]
        shows_policies = section.label in labels_with_model[:MAX_SECTIONS_WITH_POLICIES]
        contents.append(
            _SectionContent(
                label=section.label,
                table=format_section_table(section, table),
                charted_groups=groups,
                curve_names=list(dict.fromkeys(itertools.chain.from_iterable(curves))),
                chart_data=_build_chart_data(groups, curves, rows),
                improvement_matrix=_compute_improvement_matrix(groups),
                has_model=section.label in labels_with_model,
                policies=compare_policies(section, allow) if shows_policies else None,
            )
        )

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["format_number"] = format_number
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = environment.from_string(_read_resource("dqn.comparison", "page.html"))
    return template.render(
        title=f"Comparison of {format_count(int(table['seeds'].sum()), 'run')}",
        method_description=METHOD_DESCRIPTION,
        sections=contents,
        excluded_runs=excluded_runs,
        colors=COLORS,
        max_sections_with_policies=MAX_SECTIONS_WITH_POLICIES,
        plotly_script=_read_resource("plotly", "package_data/plotly.min.js"),
        page_script=_read_resource("dqn.comparison", "page.js"),
    )


def _read_resource(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def _compute_mean_curves(group: RunGroup) -> dict[str, MeanCurve]:
    return {name: curve for name in CURVE_TAGS if (curve := group.compute_mean_curve(name))}


def _build_chart_data(
    groups: list[RunGroup], curves: list[dict[str, MeanCurve]], rows: pd.DataFrame
) -> dict[str, object]:
    """Return a section's input to page.js. `curves` and `rows` have one entry per group."""
    iqm_estimates = rows[["iqm", "iqm_low", "iqm_high"]].to_numpy()
    group_data = [
        {
            "label": group.label,
            "finalReturns": _round_values(group.final_returns),
            "iqm": _round_values(iqm),
            "curves": {name: _serialize_curve(curve) for name, curve in group_curves.items()},
        }
        for group, group_curves, iqm in zip(groups, curves, iqm_estimates, strict=True)
    ]
    optimal_return = rows["optimal_return"].iloc[0]
    mean_returns = [
        np.array(_round_values(group_curves[GREEDY_RETURN_CURVE].mean.value))
        for group_curves in curves
        if GREEDY_RETURN_CURVE in group_curves
    ]
    return {
        "groups": group_data,
        "optimalReturn": None if math.isnan(optimal_return) else _round_value(optimal_return),
        "usesLogAxis": {
            "steps": needs_log_axis(rows["steps"]),
            "seconds": needs_log_axis(rows["train_seconds"]),
        },
        "yLimits": {GREEDY_RETURN_CURVE: compute_return_limits(mean_returns, optimal_return)},
    }


def _serialize_curve(curve: MeanCurve) -> dict[str, list[float]]:
    return {
        "steps": _round_values(curve.steps),
        "seconds": _round_values(curve.seconds),
        "mean": _round_values(curve.mean.value),
        "low": _round_values(curve.mean.low),
        "high": _round_values(curve.mean.high),
    }


def _round_values(values: Iterable[float]) -> list[float]:
    """Return the rounded `values`, without NaNs such as the interval bounds of a single seed."""
    return [_round_value(value) for value in values if not math.isnan(value)]


def _round_value(value: float) -> float:
    """Return `value` with four significant digits, as an int if possible, to shorten the JSON."""
    rounded = float(f"{value:.4g}")
    return int(rounded) if rounded.is_integer() else rounded


def _compute_improvement_matrix(groups: list[RunGroup]) -> ImprovementMatrix:
    """Return the probability that the group of each row improves on that of each column."""
    matrix: ImprovementMatrix = [[None] * len(groups) for _ in groups]
    for row, column in itertools.combinations(range(len(groups)), 2):
        returns, baseline_returns = groups[row].final_returns, groups[column].final_returns
        if len({*returns, *baseline_returns}) == 1:
            continue
        estimate = estimate_improvement_probability(returns, baseline_returns)
        matrix[row][column] = estimate
        matrix[column][row] = Estimate(1 - estimate.value, 1 - estimate.high, 1 - estimate.low)
    return matrix
