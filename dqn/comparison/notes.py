"""What a reader needs to interpret a section: its discount factors, ties and on-policy errors."""

import math
from collections import defaultdict
from collections.abc import Sequence

from dqn.comparison.columns import format_gamma, format_number
from dqn.comparison.grouping import EnvSection, RunGroup
from dqn.comparison.labels import format_agent_name
from dqn.comparison.run_results import Q_ERROR_CURVE

ON_POLICY_BOOTSTRAPS = ("sarsa", "expected")

GAMMA_NOTE = (
    "The rows differ in gamma, so each has its own Q*. Their returns can be compared, but not "
    "their Q-values or Q-value errors."
)
ON_POLICY_NOTE = (
    "The Q-value error of {labels} can be large even for an optimal policy. SARSA learns the "
    "values of the policy that it follows, random actions included, and these are far below Q* "
    "while epsilon is high. When epsilon falls, the values of the greedy actions recover. The "
    "other actions are then seldom tried, so they keep their outdated low values, which dominate "
    "the mean error. Q-learning's target assumes the best next action at any epsilon."
)


def get_gamma(group: RunGroup) -> float:
    """Return the discount factor of the group's agent, or NaN if it has none."""
    gamma = group.runs[0].settings.get("agent.gamma")
    return float(gamma) if isinstance(gamma, int | float) else math.nan


def differs_in_gamma(section: EnvSection) -> bool:
    """Return whether the section's agents have more than one discount factor."""
    return len({gamma for gamma in map(get_gamma, section.groups) if not math.isnan(gamma)}) > 1


def format_chart_label(section: EnvSection, group: RunGroup) -> str:
    """Return the group's label for a chart, with its gamma if the section's rows differ in it."""
    gamma = format_gamma(get_gamma(group))
    has_gamma = any(word.startswith("gamma=") for word in group.label.split())
    if has_gamma or not gamma or not differs_in_gamma(section):
        return group.label
    # It precedes the other settings, since a figure truncates a long label.
    name = format_agent_name(group.runs[0])
    return f"{name} gamma={gamma}{group.label.removeprefix(name)}"


def list_notes(section: EnvSection) -> list[str]:
    """Return the paragraphs that follow the section's table, as plain text."""
    notes = _list_tie_notes(section)
    groups_with_error = [group for group in section.groups if Q_ERROR_CURVE in group.runs[0].curves]
    if groups_with_error and differs_in_gamma(section):
        notes.append(GAMMA_NOTE)
    on_policy_labels = [
        group.label
        for group in groups_with_error
        if group.runs[0].settings.get("agent.bootstrap") in ON_POLICY_BOOTSTRAPS
    ]
    if on_policy_labels:
        notes.append(ON_POLICY_NOTE.format(labels=_join_labels(on_policy_labels)))
    return notes


def _list_tie_notes(section: EnvSection) -> list[str]:
    labels_by_return = defaultdict(list)
    for group in section.groups:
        labels_by_return[group.final_returns.mean().round(9)].append(group.label)
    return [
        f"Tie: {_join_labels(labels)} have the same mean return, {format_number(mean_return)}."
        for mean_return, labels in labels_by_return.items()
        if len(labels) > 1
    ]


def _join_labels(labels: Sequence[str]) -> str:
    *first_labels, last_label = labels
    return f"{', '.join(first_labels)} and {last_label}" if first_labels else last_label
