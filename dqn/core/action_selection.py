"""Epsilon-greedy and softmax action selection under action masks, as Numba kernels."""

import math

import numpy as np
from numba import njit

from dqn.core.rng import draw_uniform
from dqn.core.spaces import Masks


def apply_action_mask(q_values: np.ndarray, masks: Masks) -> np.ndarray:
    """Return `q_values` [batch, action] with -inf at the masked actions."""
    return q_values if masks is None else np.where(masks, q_values, -np.inf)


@njit(cache=True, inline="always")
def is_action_allowed(masks: Masks, mask_row: int, action: int) -> bool:
    """Return `masks[mask_row, action]`, or True without masks."""
    if masks is None:  # resolved at compile time
        return True
    return masks[mask_row, action]


@njit(cache=True, boundscheck=True)
def sample_actions(
    q_values: np.ndarray,
    rows: np.ndarray,
    epsilon: float,
    temperature: float,
    rng_state: np.ndarray,
    masks: Masks = None,
) -> np.ndarray:
    """Return an action index for each row of `q_values[rows]`. `masks[i]` belongs to `rows[i]`.

    The action is uniformly random with probability `epsilon`. Otherwise it is greedy or, if
    `temperature` is above 0, drawn from the softmax. Ties are broken at random, since a table of
    zeros would otherwise only ever try its first action.
    """
    num_actions = q_values.shape[1]
    actions = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        is_random = draw_uniform(rng_state) < epsilon
        if is_random and masks is None:
            actions[i] = int(draw_uniform(rng_state) * num_actions)
            continue
        best_action, best_score, tie_count = 0, -math.inf, 0
        for action in range(num_actions):
            if not is_action_allowed(masks, i, action):
                continue
            score = 0.0 if is_random else float(q_values[rows[i], action])
            if temperature > 0:  # the Gumbel-max trick
                score -= temperature * math.log(-math.log(draw_uniform(rng_state)))
            if score > best_score:
                best_action, best_score, tie_count = action, score, 1
            elif score == best_score:
                tie_count += 1
                if draw_uniform(rng_state) * tie_count < 1.0:
                    best_action = action
        actions[i] = best_action
    return actions


@njit(cache=True, inline="always")
def compute_max_q(q_values: np.ndarray, row: int, masks: Masks, mask_row: int) -> float:
    """Return the maximum of `q_values[row]` over the actions that `masks[mask_row]` allows."""
    max_q = -math.inf
    for action in range(q_values.shape[1]):
        if is_action_allowed(masks, mask_row, action):
            max_q = max(max_q, q_values[row, action])
    return max_q


@njit(cache=True)
def compute_expected_q(
    q_values: np.ndarray, row: int, epsilon: float, temperature: float, masks: Masks, mask_row: int
) -> float:
    """Return the expectation of `q_values[row]` under the policy of `sample_actions`."""
    max_q = compute_max_q(q_values, row, masks, mask_row)
    action_count = q_sum = weighted_q_sum = weight_sum = 0.0
    for action in range(q_values.shape[1]):
        if not is_action_allowed(masks, mask_row, action):
            continue
        q_value = q_values[row, action]
        if temperature > 0:
            weight = math.exp((q_value - max_q) / temperature)
        else:
            weight = 1.0 if q_value == max_q else 0.0
        action_count += 1
        q_sum += q_value
        weighted_q_sum += weight * q_value
        weight_sum += weight
    return epsilon * q_sum / action_count + (1 - epsilon) * weighted_q_sum / weight_sum
