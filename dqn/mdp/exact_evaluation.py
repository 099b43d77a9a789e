"""Evaluating an agent against the exact solution of its environment, without sampling episodes."""

from functools import cached_property

import numpy as np

from dqn.core.action_selection import apply_action_mask
from dqn.core.agent import Agent
from dqn.core.capabilities import get_value_scale
from dqn.core.spaces import Masks
from dqn.mdp.fixed_points import Objective, compute_fixed_point, read_objective
from dqn.mdp.graph import find_reachable_states
from dqn.mdp.model import FiniteMDP
from dqn.mdp.solvers import (
    TIE_TOLERANCE,
    compute_expected_return,
    compute_optimal_q_values,
    find_optimal_actions,
)
from dqn.utils.errors import UsageError


class ExactEvaluator:
    """Compares an agent's current policy and Q-values with the optimal ones.

    The policies of all agents are compared with one reference, the optimal policy at
    `reference_gamma`. Only the Q-value errors use the agent's discount factor.

    Attributes:
        reference_q_values: Q* [state, action] at `reference_gamma`.
        optimal_return: The expected undiscounted return of the reference policy.
    """

    def __init__(
        self,
        agent: Agent,
        model: FiniteMDP,
        horizon: int,
        reference_gamma: float,
        action_masks: Masks = None,
    ) -> None:
        self.agent = agent
        self.model = model
        self.horizon = horizon
        self.reference_gamma = reference_gamma
        self.action_masks = action_masks
        self.reference_q_values = compute_optimal_q_values(model, reference_gamma)
        reference_policy = self.reference_q_values.argmax(axis=1)
        self.optimal_return = compute_expected_return(model, reference_policy, horizon)
        self._objective: Objective | None = None
        self._fixed_point: np.ndarray | None = None

    @property
    def fixed_point_q_values(self) -> np.ndarray | None:
        """The agent's fixed point, or None if it diverges (a positive-reward cycle at gamma 1)."""
        objective = read_objective(self.agent.settings, get_value_scale(self.agent))
        if objective != self._objective:  # Munchausen's objective changes with the value scale
            self._fixed_point = self._compute_fixed_point(objective)
            self._objective = objective
        return self._fixed_point

    @cached_property
    def reachable_states(self) -> np.ndarray:
        """The states in which an agent may have to act. Metrics are averaged over these."""
        return find_reachable_states(self.model)

    @cached_property
    def optimal_actions(self) -> np.ndarray:
        """A mask [state, action] of the actions that are optimal at `reference_gamma`."""
        return find_optimal_actions(self.reference_q_values)

    def compute_masked_q_table(self) -> np.ndarray:
        """Return the agent's Q-values [state, action], with -inf at the masked actions."""
        return apply_action_mask(self.agent.q_table(), self.action_masks)

    def compute_exact_return(self) -> float:
        """Return the expected undiscounted return of the agent's evaluation policy."""
        return self._compute_policy_return(self.compute_masked_q_table().argmax(axis=1))

    def is_optimal(self, exact_return: float) -> bool:
        """Return whether `exact_return` reaches `optimal_return`, up to rounding."""
        tolerance = TIE_TOLERANCE * max(1.0, abs(self.optimal_return))
        return exact_return >= self.optimal_return - tolerance

    def compute_metrics(self) -> dict[str, float]:
        """Return the exact metrics of the agent, by TensorBoard tag."""
        q_table = self.compute_masked_q_table()
        policy = q_table.argmax(axis=1)
        states = self.reachable_states
        is_allowed: np.ndarray | bool = True
        if self.action_masks is not None:
            is_allowed = self.action_masks[states]

        optimal_fraction = self.optimal_actions[states, policy[states]].mean()
        if epsilon := self.agent.policy_epsilon:
            random_fraction = self.optimal_actions[states].mean(axis=1, where=is_allowed).mean()
            optimal_fraction += epsilon * (random_fraction - optimal_fraction)
        metrics = {
            "exact/return": self._compute_policy_return(policy),
            "exact/optimal_action_share": optimal_fraction,
        }

        if self.fixed_point_q_values is not None:
            learned_q, exact_q = q_table[states], self.fixed_point_q_values[states]
            errors = learned_q - exact_q
            exact_values = exact_q.max(axis=1, where=is_allowed, initial=-np.inf)
            metrics |= {
                "exact/q_error": errors.mean(where=is_allowed),
                "exact/q_abs_error": np.abs(errors).mean(where=is_allowed),
                "exact/overestimation": (learned_q.max(axis=1) - exact_values).mean(),
            }
        return {tag: float(value) for tag, value in metrics.items()}

    def _compute_fixed_point(self, objective: Objective) -> np.ndarray | None:
        try:
            return compute_fixed_point(
                objective,
                self.model,
                self.reference_gamma,
                self.reference_q_values,
                self.action_masks,
            )
        except UsageError:
            return None

    def _compute_policy_return(self, policy: np.ndarray) -> float:
        return compute_expected_return(
            self.model, policy, self.horizon, self.agent.policy_epsilon, self.action_masks
        )
