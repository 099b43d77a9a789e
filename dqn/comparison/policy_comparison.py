"""Comparing a section's greedy policies with each other and with Q*, given a transition model."""

import base64
import io
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image

from dqn.comparison.grouping import EnvSection, RunGroup
from dqn.comparison.notes import format_chart_label
from dqn.config.algorithms import find_builtin_algorithm
from dqn.envs.layout import StateLayout
from dqn.mdp.exact_evaluation import ExactEvaluator
from dqn.storage.import_policy import Allow, parse_allowed_modules
from dqn.storage.policy_file import read_policy
from dqn.storage.saved_run import recreate_env_spec
from dqn.utils.errors import UsageError
from dqn.visualization.plots import draw_value_plots
from dqn.visualization.state_descriptions import describe_state

MAX_POLICIES = 4
MAX_STATES = 10_000
MAX_LISTED_STATES = 30


class QErrors(NamedTuple):
    """The mean of |Q - Q*| over the reachable states, for two sets of actions."""

    greedy_actions: float
    other_actions: float


class PolicyPlot(NamedTuple):
    """The value plot of a group's median run."""

    group_label: str
    run_name: str
    data_url: str
    q_errors: QErrors | None  # None if the agent's Q-values have no fixed point


class StateDisagreement(NamedTuple):
    """A state in which two policies differ. The lists have one entry per policy."""

    state: int
    description: str
    action_names: list[str]
    regrets: list[float]  # V*(state) - Q*(state, action)

    @property
    def is_tie(self) -> bool:
        """Whether both actions are optimal."""
        return not any(self.regrets)


class Disagreement(NamedTuple):
    """The differences between two greedy policies."""

    labels: list[str]
    reachable_count: int
    differing_count: int
    tie_count: int  # of the differing states, those in which both actions are optimal
    states: list[StateDisagreement]  # the states with the highest regret


class PolicyComparison(NamedTuple):
    """The part of the HTML report that shows the policies of one section."""

    notes: Sequence[str]  # why policies are missing
    plots: Sequence[PolicyPlot] = ()
    disagreement: Disagreement | None = None  # between the best Q-table and the best Q-network


def compare_policies(section: EnvSection, allow: Allow) -> PolicyComparison:
    """Plot the median runs of the best Q-table, the best Q-network and the next best groups."""
    best_groups = _find_best_table_and_network(section, allow)
    groups_by_label = {group.label: group for group in (*best_groups, *section.groups)}
    notes = []
    plotted_groups = []
    evaluators = {}
    env_spec = None
    for group in list(groups_by_label.values())[:MAX_POLICIES]:
        run_directory = group.median_run.directory
        try:
            policy = read_policy(run_directory, allow)
            config, spaces = policy.metadata.config, policy.metadata.spaces
            if config.env_source == "factory":
                return PolicyComparison(["Policies are not plotted for a factory's environment."])
            if spaces.num_states > MAX_STATES:
                return PolicyComparison([f"Policies are plotted for up to {MAX_STATES:,} states."])
            if env_spec is None:
                env_spec = recreate_env_spec(config, spaces, None, parse_allowed_modules(allow))
                env_spec.close()  # only its model and layout are read
            agent = policy.create_agent("cpu")
        except UsageError as error:
            notes.append(f"{group.label}: {error}")
            continue
        evaluator = env_spec.create_exact_evaluator(agent)
        if evaluator is None or env_spec.layout is None:
            break
        evaluators[group.label] = evaluator
        plotted_groups.append(group)
    if env_spec is None or env_spec.layout is None or not evaluators:
        return PolicyComparison(notes)

    images = draw_value_plots(env_spec.layout, list(evaluators.values()))
    plots = [
        PolicyPlot(
            group_label=format_chart_label(section, group),
            run_name=group.median_run.directory.resolve().name,
            data_url=_encode_data_url(image),
            q_errors=compute_q_errors(evaluators[group.label]),
        )
        for group, image in zip(plotted_groups, images, strict=True)
    ]
    best_evaluators = {
        format_chart_label(section, group): evaluators[group.label]
        for group in best_groups
        if group.label in evaluators
    }
    if len(best_evaluators) < 2:
        return PolicyComparison(notes, plots)
    return PolicyComparison(notes, plots, compute_disagreement(best_evaluators, env_spec.layout))


def compute_q_errors(evaluator: ExactEvaluator) -> QErrors | None:
    """Return the agent's Q-value errors, or None without a fixed point or a choice of actions."""
    exact_q_table = evaluator.fixed_point_q_values
    if exact_q_table is None:
        return None
    states = evaluator.reachable_states
    q_values = evaluator.compute_masked_q_table()[states]
    is_greedy = np.arange(q_values.shape[1]) == q_values.argmax(axis=1, keepdims=True)
    is_other = np.isfinite(q_values) & ~is_greedy  # a masked action has the value -inf
    if not is_other.any():
        return None
    errors = np.abs(q_values - exact_q_table[states])
    return QErrors(float(errors[is_greedy].mean()), float(errors[is_other].mean()))


def compute_disagreement(
    evaluators: dict[str, ExactEvaluator], layout: StateLayout
) -> Disagreement:
    """Compare two greedy policies on the reachable states. `evaluators` is keyed by label."""
    first, second = evaluators.values()
    states = first.reachable_states
    policies = [evaluator.compute_masked_q_table().argmax(axis=1) for evaluator in (first, second)]
    actions = np.array(policies)[:, states]  # [policy, reachable state]
    q_star = first.reference_q_values
    regrets = q_star[states].max(axis=1) - q_star[states, actions]
    regrets[first.optimal_actions[states, actions]] = 0  # removes rounding errors

    differing_indices = np.flatnonzero(actions[0] != actions[1])
    max_regrets = regrets[:, differing_indices].max(axis=0)
    listed_indices = differing_indices[np.argsort(-max_regrets, kind="stable")][:MAX_LISTED_STATES]
    listed_states = [
        StateDisagreement(
            state=int(states[index]),
            description=describe_state(layout, int(states[index])),
            action_names=[layout.action_names[action] for action in actions[:, index]],
            regrets=regrets[:, index].tolist(),
        )
        for index in listed_indices
    ]
    return Disagreement(
        labels=list(evaluators),
        reachable_count=len(states),
        differing_count=len(differing_indices),
        tie_count=int((max_regrets == 0).sum()),
        states=listed_states,
    )


def _find_best_table_and_network(section: EnvSection, allow: Allow) -> list[RunGroup]:
    """Return the best group with a Q-table and the best one with a network, if there are any."""
    best_groups: dict[str | None, RunGroup] = {}
    for group in section.groups:
        best_groups.setdefault(_find_representation(group, allow), group)
    return [best_groups[name] for name in ("table", "network") if name in best_groups]


def _find_representation(group: RunGroup, allow: Allow) -> str | None:
    """Return "table" or "network", or None if the group's algorithm is neither or is unknown."""
    algorithm_name = str(group.runs[0].settings.get("agent.algorithm"))
    if find_builtin_algorithm(algorithm_name) is None:
        with suppress(UsageError):  # reading a policy registers its class if `allow` permits that
            read_policy(group.median_run.directory, allow)
    algorithm = find_builtin_algorithm(algorithm_name)
    return algorithm.representation if algorithm else None


def _encode_data_url(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.quantize().save(buffer, "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
