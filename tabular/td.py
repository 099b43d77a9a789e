"""The temporal-difference agent. Its settings select Q-learning, SARSA and their variants."""

import math
from typing import get_args

import numpy as np

from dqn.core.agent import AgentContext, LearningAgent
from dqn.core.capabilities import AgentInfo, DivergenceChecker
from dqn.core.spaces import Masks, Observations
from dqn.core.state import SavedState, State
from dqn.core.step import Step
from dqn.utils.errors import create_divergence_error
from dqn.utils.memory import require_memory
from tabular.binning import create_binned_discretizer
from tabular.dyna import MODEL_ELEMENTS_PER_PAIR, LearnedModel
from tabular.settings import Bootstrap, TDSettings
from tabular.table import TableAgent
from tabular.update import (
    EPISODE_STATE_DTYPE,
    MIN_TRACE_WEIGHT,
    TRACE_DTYPE,
    Transitions,
    apply_td_updates,
)

MAX_Q_MAGNITUDE = float(np.finfo(np.float32).max)  # larger Q-values are treated as divergence


class TDAgent(TableAgent, LearningAgent, DivergenceChecker):
    """Updates its table after every transition. `apply_td_updates` describes the arrays."""

    extends = "q_learning"

    settings: TDSettings
    _bootstrap: int
    _tables: np.ndarray
    _visit_counts: np.ndarray
    _traces: np.ndarray
    _episode_states: np.ndarray
    _learned_model: LearnedModel | None
    _masks_by_state: Masks  # the latest mask of each state, for Dyna's simulated transitions
    _metric_sums: np.ndarray  # since the last call of `get_log_metrics`
    # The last step's `current_observations` and their states, so that they are binned only once.
    _cached_observations: Observations
    _cached_states: np.ndarray

    def __init__(self, settings: TDSettings, context: AgentContext) -> None:
        spaces = context.spaces
        binned_discretizer = None
        if spaces.observation_kind != "discrete":
            binned_discretizer = create_binned_discretizer(spaces, settings)
        table_count = 3 if settings.bootstrap == "double" else 1
        extra_elements_per_pair = 2 * table_count  # a Q-value and a visit count per table
        if settings.planning_steps:
            extra_elements_per_pair += MODEL_ELEMENTS_PER_PAIR
        super().__init__(settings, context, binned_discretizer, extra_elements_per_pair)

        self._bootstrap = get_args(Bootstrap).index(settings.bootstrap)
        self._tables = np.full((table_count, *self.table.shape), settings.initial_value)
        self.table = self._tables[0]
        self._visit_counts = np.zeros(self._tables.shape, np.int64)

        max_trace_count = _compute_max_trace_count(
            settings.gamma * settings.trace_decay, pair_count=self.table.size
        )
        require_memory(
            context.num_envs * max_trace_count * TRACE_DTYPE.itemsize,
            "The array of eligibility traces",
            "Lower agent.trace_decay or num_envs.",
        )
        self._traces = np.zeros((context.num_envs, max_trace_count), TRACE_DTYPE)
        self._episode_states = np.zeros(context.num_envs, EPISODE_STATE_DTYPE)
        self._learned_model = LearnedModel(*self.table.shape) if settings.planning_steps else None
        self._masks_by_state = np.ones(self.table.shape, np.bool_) if spaces.has_masks else None
        self._metric_sums = np.zeros(3)
        self._cached_observations = None

    def act(self, observations: Observations, masks: Masks = None) -> np.ndarray:
        states = self._get_or_compute_states(observations)
        return self._select_exploring_actions(observations, self.table, states, masks)

    def observe(self, step: Step) -> None:
        states = self._get_or_compute_states(step.observations)
        next_states = self._compute_states(step.next_observations)
        self._cached_observations = step.current_observations
        if step.current_observations is step.next_observations:
            self._cached_states = next_states
        else:
            self._cached_states = self._compute_states(step.current_observations)

        transitions = (
            states,
            step.actions,
            step.rewards,
            step.terminated,
            step.truncated,
            next_states,
        )
        self._update_tables(transitions, step.masks, step.next_masks, is_sequential=True)
        if self._learned_model is not None:
            self._plan_with_model(self._learned_model, transitions, step.next_masks)
        super().observe(step)

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        super().load_state_dict(state)
        self._tables[1:] = self.table  # double Q-learning recomputes `table` from these

    def cut_off(self, observations: Observations, masks: Masks) -> None:
        super().cut_off(observations, masks)
        self._episode_states["trace_count"] = 0
        self._episode_states["has_pending_update"] = 0

    def check_divergence(self) -> None:
        """Check the magnitude, since a float64 table grows for a long time before it is NaN."""
        magnitude = max(self.table.max(), -self.table.min())
        if math.isnan(magnitude) or magnitude > MAX_Q_MAGNITUDE:
            raise create_divergence_error(f"a Q-value has reached {magnitude:.3g}")

    def get_log_metrics(self) -> dict[str, float]:
        metrics = super().get_log_metrics()
        update_count, loss_sum, q_value_sum = self._metric_sums.tolist()
        if update_count:
            metrics["train/loss"] = loss_sum / update_count
            metrics["train/q_mean"] = q_value_sum / update_count
        self._metric_sums[:] = 0
        return metrics

    def get_agent_info(self) -> AgentInfo:
        memory_bytes = self._tables.nbytes + self._visit_counts.nbytes + self._traces.nbytes
        if self._learned_model is not None:
            memory_bytes += self._learned_model.memory_bytes
        return super().get_agent_info()._replace(memory_bytes=memory_bytes)

    def get_state(self) -> State:
        return super().get_state() | {
            "tables": self._tables,
            "visit_counts": self._visit_counts,
            "traces": self._traces,
            "episode_states": self._episode_states,
            "learned_model": self._learned_model,
            "masks_by_state": self._masks_by_state,
            "metric_sums": self._metric_sums,
        }

    def set_state(self, state: SavedState) -> None:
        super().set_state(state)
        state.restore("tables", self._tables)
        state.restore("visit_counts", self._visit_counts)
        state.restore("traces", self._traces)
        state.restore("episode_states", self._episode_states)
        state.restore("learned_model", self._learned_model)
        state.restore("masks_by_state", self._masks_by_state)
        state.restore("metric_sums", self._metric_sums)

    def _get_or_compute_states(self, observations: Observations) -> np.ndarray:
        # Comparing identities is safe, since the arrays of a `Step` are never overwritten.
        if observations is self._cached_observations:
            return self._cached_states
        return self._compute_states(observations)

    def _plan_with_model(
        self, model: LearnedModel, transitions: Transitions, next_masks: Masks
    ) -> None:
        """Add real `transitions` to `model`, and run `planning_steps` Dyna updates for each."""
        _, _, _, terminated, _, next_states = transitions
        model.add_transitions(transitions)
        sample_count = self.settings.planning_steps * len(next_states)
        simulated_transitions = model.sample_transitions(sample_count, self._action_rng_state)
        simulated_next_masks = None
        if self._masks_by_state is not None and next_masks is not None:
            is_nonterminal = ~terminated
            self._masks_by_state[next_states[is_nonterminal]] = next_masks[is_nonterminal]
            simulated_next_states = simulated_transitions[-1]
            simulated_next_masks = self._masks_by_state[simulated_next_states]
        self._update_tables(simulated_transitions, None, simulated_next_masks, is_sequential=False)

    def _update_tables(
        self, transitions: Transitions, masks: Masks, next_masks: Masks, is_sequential: bool
    ) -> None:
        settings = self.settings
        epsilon, temperature = self.get_exploration_parameters()
        self.updates += apply_td_updates(
            *transitions,
            masks,
            next_masks,
            is_sequential,
            self._tables,
            self._visit_counts,
            self._traces,
            self._episode_states,
            self._bootstrap,
            settings.gamma,
            settings.trace_decay,
            self._compute_scheduled_learning_rate(),
            settings.visit_exponent,
            epsilon,
            temperature,
            self._action_rng_state,
            self._metric_sums,
        )


def _compute_max_trace_count(decay: float, pair_count: int) -> int:
    """Return the maximum number of traces per environment, given the per-step factor `decay`.

    Each step adds at most one trace, and a trace is dropped below `MIN_TRACE_WEIGHT`.
    """
    if decay == 0:
        return 0
    if decay == 1:
        return pair_count
    return min(pair_count, math.ceil(math.log(MIN_TRACE_WEIGHT) / math.log(decay)) + 2)
