"""The temporal-difference update of all tabular methods (Sutton and Barto, 2018), in Numba."""

import numpy as np
from numba import njit

from dqn.core.action_selection import compute_expected_q, compute_max_q, is_action_allowed
from dqn.core.rng import draw_uniform
from dqn.core.spaces import Masks

# The indices of the values of `tabular.settings.Bootstrap`. Numba dispatches on an int faster than
# on an enum.
BOOTSTRAP_MAX, BOOTSTRAP_SARSA, BOOTSTRAP_EXPECTED, BOOTSTRAP_DOUBLE = range(4)
UPDATE_COUNT_INDEX, LOSS_SUM_INDEX, Q_VALUE_SUM_INDEX = range(3)  # in `metric_sums`
MIN_TRACE_WEIGHT = 1e-6  # an eligibility trace below this is dropped

# The states, actions, rewards, terminated, truncated and next states of a batch.
type Transitions = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]

TRACE_DTYPE = np.dtype([("state", "i8"), ("action", "i8"), ("weight", "f8")])
# For one environment: the number of its traces, and the transition that awaits SARSA's next action.
EPISODE_STATE_DTYPE = np.dtype(
    [
        ("trace_count", "i8"),
        ("has_pending_update", "i8"),
        ("state", "i8"),
        ("action", "i8"),
        ("reward", "f8"),
    ]
)


@njit(cache=True, boundscheck=True)
def apply_td_updates(
    states: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    next_states: np.ndarray,
    masks: Masks,
    next_masks: Masks,
    is_sequential: bool,
    tables: np.ndarray,
    visit_counts: np.ndarray,
    traces: np.ndarray,
    episode_states: np.ndarray,
    bootstrap: int,
    gamma: float,
    trace_decay: float,
    learning_rate: float,
    visit_exponent: float,
    epsilon: float,
    temperature: float,
    rng_state: np.ndarray,
    metric_sums: np.ndarray,
) -> int:
    """Update `tables` in place from a batch of transitions, and return the number of updates.

    The rows are applied in order, so a state-action pair that occurs twice gets both updates. If
    `is_sequential`, row i continues the episode of environment i; otherwise rows are independent.

    `tables` and `visit_counts` are [table, state, action]. The agent acts on `tables[0]`, which in
    double Q-learning is the mean of the two estimates `tables[1:]`. `traces` is [env, trace].
    """
    table = tables[0]
    defers_updates = is_sequential and bootstrap == BOOTSTRAP_SARSA
    uses_traces = is_sequential and traces.shape[1] > 0
    uses_watkins_cutoff = uses_traces and bootstrap == BOOTSTRAP_MAX
    previous_update_count = metric_sums[UPDATE_COUNT_INDEX]

    def apply_td_error(table_index: int, state: int, action: int, error: float) -> None:
        if visit_exponent > 0:
            error /= visit_counts[table_index, state, action] ** visit_exponent
        tables[table_index, state, action] += learning_rate * error
        if table_index > 0:
            table[state, action] = (tables[1, state, action] + tables[2, state, action]) / 2

    def update_q_value(row: int, table_index: int, state: int, action: int, target: float) -> None:
        td_error = target - tables[table_index, state, action]
        metric_sums[UPDATE_COUNT_INDEX] += 1
        metric_sums[LOSS_SUM_INDEX] += 0.5 * td_error**2
        metric_sums[Q_VALUE_SUM_INDEX] += table[state, action]
        visit_counts[table_index, state, action] += 1
        apply_td_error(table_index, state, action, td_error)
        if uses_traces:
            # Earlier pairs receive the error times their trace. This pair's trace is reset to 1.
            trace_count = 0
            for index in range(episode_states[row]["trace_count"]):
                trace = traces[row, index]
                trace["weight"] *= gamma * trace_decay
                is_replaced = trace["state"] == state and trace["action"] == action
                if trace["weight"] >= MIN_TRACE_WEIGHT and not is_replaced:
                    apply_td_error(0, trace["state"], trace["action"], trace["weight"] * td_error)
                    traces[row, trace_count] = trace
                    trace_count += 1
            new_trace = traces[row, trace_count]
            new_trace["state"] = state
            new_trace["action"] = action
            new_trace["weight"] = 1.0
            episode_states[row]["trace_count"] = trace_count + 1

    for row in range(len(states)):
        state, action, next_state = states[row], actions[row], next_states[row]
        is_done = terminated[row] or truncated[row]
        if defers_updates:  # SARSA's target needs the next action, so each update is one step late
            pending = episode_states[row]
            if pending["has_pending_update"]:
                target = pending["reward"] + gamma * table[state, action]
                update_q_value(row, 0, pending["state"], pending["action"], target)
            pending["state"] = state
            pending["action"] = action
            pending["reward"] = rewards[row]
            pending["has_pending_update"] = not is_done
            if not is_done:
                continue
        if uses_watkins_cutoff and table[state, action] < compute_max_q(table, state, masks, row):
            # In Watkins's Q(lambda), the rewards after a non-greedy action are off-policy.
            episode_states[row]["trace_count"] = 0

        table_index = 1 + int(2 * draw_uniform(rng_state)) if bootstrap == BOOTSTRAP_DOUBLE else 0
        if terminated[row]:
            next_value = 0.0
        elif bootstrap == BOOTSTRAP_MAX:
            next_value = compute_max_q(table, next_state, next_masks, row)
        elif bootstrap == BOOTSTRAP_DOUBLE:
            other_table = tables[3 - table_index]
            next_value = _compute_double_q_value(
                tables[table_index], other_table, next_state, next_masks, row
            )
        else:  # Expected SARSA, and SARSA when no next action follows
            next_value = compute_expected_q(
                table, next_state, epsilon, temperature, next_masks, row
            )
        update_q_value(row, table_index, state, action, rewards[row] + gamma * next_value)
        if uses_traces and is_done:
            episode_states[row]["trace_count"] = 0
    return int(metric_sums[UPDATE_COUNT_INDEX] - previous_update_count)


@njit(cache=True)
def _compute_double_q_value(
    selection_table: np.ndarray,
    evaluation_table: np.ndarray,
    state: int,
    masks: Masks,
    mask_row: int,
) -> float:
    """Return the Q-value in `evaluation_table` of the greedy action of `selection_table`.

    This is double Q-learning's estimate (van Hasselt, 2010). Ties are averaged.
    """
    max_q = compute_max_q(selection_table, state, masks, mask_row)
    q_sum = 0.0
    tie_count = 0
    for action in range(selection_table.shape[1]):
        if selection_table[state, action] == max_q and is_action_allowed(masks, mask_row, action):
            q_sum += evaluation_table[state, action]
            tie_count += 1
    return q_sum / tie_count
