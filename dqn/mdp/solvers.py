"""Exact solutions of finite MDPs by dynamic programming."""

import numpy as np
from numba import njit

from dqn.core.action_selection import is_action_allowed
from dqn.core.spaces import Masks
from dqn.mdp.graph import find_paths_to_termination
from dqn.mdp.model import FiniteMDP
from dqn.utils.errors import UsageError

CONVERGENCE_TOLERANCE = 1e-13  # on the relative change of a value in one sweep
TIE_TOLERANCE = 1e-9  # the relative difference below which two values count as equal
NEGLIGIBLE_MAGNITUDE = 1e-20  # a probability or value below this cannot affect a result
MAX_SWEEP_COUNT = 1_000_000


def compute_optimal_q_values(model: FiniteMDP, gamma: float) -> np.ndarray:
    """Return Q* [state, action] by value iteration. Its argmax is optimal, even if `gamma` is 1.

    Raises `UsageError` if the values do not converge.
    """
    # Starting from a lower bound and sweeping outward from the terminal states propagates a reward
    # over any distance in one sweep. From zeros, a maze would need one sweep per step of its
    # longest path.
    states_by_distance, _ = find_paths_to_termination(model)
    other_states = np.setdiff1d(np.arange(model.num_states), states_by_distance)
    sweep_order = np.concatenate([states_by_distance, other_states])
    min_step_reward = model.rewards[(model.probabilities > 0) & ~model.terminated].min(initial=0)
    values = np.full(model.num_states, min_step_reward / max(1 - gamma, 1 / model.num_states))

    # A state that always terminates needs no sweep. In a maze most states do, since they are walls.
    always_terminates = (model.terminated | (model.probabilities == 0)).all(axis=(1, 2))
    values[always_terminates] = compute_backup(model, values, gamma)[always_terminates].max(axis=1)
    sweep_order = sweep_order[~always_terminates[sweep_order]]

    if not _sweep_until_converged(model, float(gamma), sweep_order, values):
        raise UsageError(
            f"Value iteration does not converge with gamma={gamma}. Use a lower gamma."
        )
    q_values = compute_backup(model, values, gamma)

    # A zero-reward cycle ties with the optimal path, so break ties toward termination.
    states, actions = find_paths_to_termination(model, find_optimal_actions(q_values))
    q_values[states, actions] = np.nextafter(q_values[states].max(axis=1), np.inf)
    return q_values


def compute_backup(model: FiniteMDP, values: np.ndarray, gamma: float) -> np.ndarray:
    """Return the Q-values [state, action] of one Bellman backup of the state values `values`."""
    discounted_next_values = gamma * values[model.next_states] * ~model.terminated
    return (model.probabilities * (model.rewards + discounted_next_values)).sum(axis=2)


def find_optimal_actions(q_values: np.ndarray) -> np.ndarray:
    """Return a mask [state, action] of the actions that tie for their state's highest Q-value."""
    max_q = q_values.max(axis=1, keepdims=True)
    return q_values >= max_q - TIE_TOLERANCE * np.abs(max_q) - NEGLIGIBLE_MAGNITUDE


def compute_expected_return(
    model: FiniteMDP,
    policy: np.ndarray,
    horizon: int,
    epsilon: float = 0.0,
    action_masks: Masks = None,
) -> float:
    """Return the expected undiscounted return of an episode that is truncated at `horizon` steps.

    The action is `policy[state]` or, with probability `epsilon`, a random one of those that
    `action_masks` [state, action] allows.
    """
    start_states = np.flatnonzero(model.start_probabilities)
    return _sum_expected_rewards(model, policy, horizon, float(epsilon), action_masks, start_states)


@njit(cache=True)
def _sweep_until_converged(
    model: FiniteMDP, gamma: float, sweep_order: np.ndarray, values: np.ndarray
) -> bool:
    """Update `values` by Gauss-Seidel sweeps in alternating directions. Return True on success."""
    probabilities, next_states, rewards, terminated, _ = model
    _, num_actions, num_outcomes = rewards.shape
    for sweep in range(MAX_SWEEP_COUNT):
        has_converged = True
        for position in range(len(sweep_order)):
            state = sweep_order[-1 - position if sweep % 2 else position]
            max_q = -np.inf
            for action in range(num_actions):
                q_value = self_loop_weight = 0.0
                for outcome in range(num_outcomes):
                    probability = probabilities[state, action, outcome]
                    next_state = next_states[state, action, outcome]
                    q_value += probability * rewards[state, action, outcome]
                    if terminated[state, action, outcome]:
                        continue
                    if next_state == state:
                        self_loop_weight += probability * gamma
                    else:
                        q_value += probability * gamma * values[next_state]
                # Solving self-loops in closed form saves one sweep per collision with a wall.
                if self_loop_weight < 1 - TIE_TOLERANCE:
                    q_value /= 1 - self_loop_weight
                else:
                    q_value += values[state]
                max_q = max(max_q, q_value)
            tolerance = CONVERGENCE_TOLERANCE * max(1.0, abs(max_q))
            has_converged &= abs(max_q - values[state]) <= tolerance
            values[state] = max_q
        if has_converged:
            return True
    return False


@njit(cache=True)
def _sum_expected_rewards(
    model: FiniteMDP,
    policy: np.ndarray,
    horizon: int,
    epsilon: float,
    action_masks: Masks,
    start_states: np.ndarray,
) -> float:
    """Propagate the state distribution for `horizon` steps, and sum the expected rewards.

    Each step visits only the support of the distribution, which is listed in `support`.
    """
    probabilities, next_states, rewards, terminated, start_probabilities = model
    num_states, num_actions, num_outcomes = rewards.shape
    distribution, next_distribution = np.zeros(num_states), np.zeros(num_states)
    support, next_support = np.empty(num_states, np.int64), np.empty(num_states, np.int64)
    support_size = len(start_states)
    for support_index in range(support_size):
        support[support_index] = start_states[support_index]
        distribution[start_states[support_index]] = start_probabilities[start_states[support_index]]

    expected_return = 0.0
    for _ in range(horizon):
        next_support_size = 0
        for support_index in range(support_size):
            state = support[support_index]
            allowed_count = 0
            for action in range(num_actions):
                allowed_count += is_action_allowed(action_masks, state, action)
            for action in range(num_actions):
                is_allowed = is_action_allowed(action_masks, state, action)
                action_probability = epsilon * is_allowed / allowed_count
                action_probability += (1 - epsilon) * (action == policy[state])
                if action_probability == 0:
                    continue
                pair_probability = distribution[state] * action_probability
                for outcome in range(num_outcomes):
                    probability = pair_probability * probabilities[state, action, outcome]
                    expected_return += probability * rewards[state, action, outcome]
                    if probability <= NEGLIGIBLE_MAGNITUDE or terminated[state, action, outcome]:
                        continue
                    next_state = next_states[state, action, outcome]
                    if next_distribution[next_state] == 0:
                        next_support[next_support_size] = next_state
                        next_support_size += 1
                    next_distribution[next_state] += probability
            distribution[state] = 0.0
        if next_support_size == 0:
            break
        distribution, next_distribution = next_distribution, distribution
        support, next_support = next_support, support
        support_size = next_support_size
    return expected_return
