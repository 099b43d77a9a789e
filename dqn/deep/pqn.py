"""PQN (Gallici et al., 2025): Q(lambda) on rollouts, with no replay buffer or target network."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from dqn.core.action_selection import apply_action_mask
from dqn.core.agent import AgentContext
from dqn.core.capabilities import AgentInfo
from dqn.core.rng import AgentStream, derive_seed
from dqn.core.spaces import Masks, Observations
from dqn.core.state import SavedState, State
from dqn.core.step import Step
from dqn.deep.agent import BACKGROUND_SAMPLE_COUNT, NetworkAgent
from dqn.deep.device import to_device
from dqn.deep.heads.base import Target
from dqn.deep.heads.scalar import ScalarHead
from dqn.deep.learning.learner import Learner
from dqn.deep.rollout import RolloutBuffer
from dqn.deep.settings import PQNSettings
from dqn.utils.arithmetic import divide_rounding_up
from dqn.utils.memory import require_memory


class PQN(NetworkAgent):
    """The PQN agent, which trains for `n_epochs` on each rollout of `rollout_steps`."""

    extends = "pqn"

    settings: PQNSettings
    # These exist only during training.
    _rollout: RolloutBuffer
    _rollout_observations: Tensor  # [step, env, ...], encoded and on the device
    _recorded_observations: Observations  # the latest argument of `_record_observations`
    _shuffle_generator: np.random.Generator

    def __init__(self, settings: PQNSettings, context: AgentContext) -> None:
        super().__init__(settings, context, ScalarHead(settings))

    def act(self, observations: Observations, masks: Masks = None) -> np.ndarray:
        q_values = self._record_observations(observations, masks)
        return self._select_exploring_actions(
            observations, q_values, np.arange(len(q_values)), masks
        )

    def observe(self, step: Step) -> None:
        if step.observations is not self._recorded_observations:  # the env queued this step
            self._record_observations(step.observations, step.masks)
        step = self._apply_step_settings(step)
        self._update_normalization(step)
        rollout = self._rollout
        index = rollout.length
        rollout.actions[index] = step.actions
        rollout.rewards[index] = step.rewards
        rollout.stops_bootstrap[index] = step.stops_bootstrap
        rollout.episode_ended[index] = step.terminated | step.truncated
        rollout.length += 1
        super().observe(step)

        is_complete = rollout.length == rollout.capacity or self._is_budget_exhausted()
        if is_complete or step.truncated.any():  # otherwise the next `act` computes these values
            inputs = self._create_network_inputs(step.next_observations)
            q_values = self._selected_learner.compute_q_values(inputs).cpu().numpy()
            rollout.next_values[index] = apply_action_mask(q_values, step.next_masks).max(axis=1)
        if is_complete:
            self._train_on_rollout()
            rollout.length = 0

    def cut_off(self, observations: Observations, masks: Masks) -> None:
        super().cut_off(observations, masks)
        if self._rollout.length:
            self._record_observations(observations, masks)
            self._rollout.episode_ended[self._rollout.length - 1] = True

    def get_agent_info(self) -> AgentInfo:
        info = super().get_agent_info()
        return info._replace(memory_bytes=info.memory_bytes + self._rollout_observations.nbytes)

    def get_state(self) -> State:
        return super().get_state() | {
            "rollout": self._rollout,
            "rollout_observations": self._rollout_observations[: self._rollout.length],
            "shuffle_generator": self._shuffle_generator,
        }

    def set_state(self, state: SavedState) -> None:
        super().set_state(state)
        state.restore("rollout", self._rollout)
        state.restore("rollout_observations", self._rollout_observations[: self._rollout.length])
        state.restore("shuffle_generator", self._shuffle_generator)

    @contextmanager
    def _allocate_buffers(self) -> Iterator[None]:
        encoder, num_envs = self._network_input_encoder, self.context.num_envs
        capacity = divide_rounding_up(
            min(self.settings.rollout_steps, self._budget_step_limit), num_envs
        )
        byte_count = capacity * num_envs * encoder.nbytes
        require_memory(
            byte_count, f"A rollout of {capacity * num_envs:,} steps", "Lower agent.rollout_steps."
        )
        self._rollout = RolloutBuffer(capacity, num_envs)
        self._recorded_observations = None
        shape = (capacity, num_envs, *encoder.shape)
        self._rollout_observations = torch.empty(shape, dtype=encoder.dtype, device=self.device)
        seed = derive_seed(self.context.seed, AgentStream.BATCH_SAMPLING)
        self._shuffle_generator = np.random.default_rng(seed)
        try:
            yield
        finally:
            del self._rollout, self._rollout_observations, self._shuffle_generator

    def _create_reference_learner(self) -> Learner:
        return Learner(self.network, self.head, self.settings, self.generator)

    def _rescale_stored_values(self, factor: float) -> None:
        self._rollout.next_values *= factor

    def _record_observations(self, observations: Observations, masks: Masks) -> np.ndarray:
        """Store `observations` in the rollout's next row, and return their Q-values.

        In episodes that continue, the maximum Q-value is also the previous step's next value.
        """
        rollout = self._rollout
        self._recorded_observations = observations
        inputs = self._rollout_observations[rollout.length]
        inputs.copy_(self._create_network_inputs(observations))
        q_values = self._copy_to_host(self._selected_learner.compute_q_values(inputs))
        if rollout.length:
            previous = rollout.length - 1
            values = apply_action_mask(q_values, masks).max(axis=1)
            np.copyto(rollout.next_values[previous], values, where=~rollout.episode_ended[previous])
        return q_values

    def _train_on_rollout(self) -> None:
        settings, rollout = self.settings, self._rollout
        observations = self._rollout_observations[: rollout.length].flatten(0, 1)
        actions = to_device(rollout.actions[: rollout.length].ravel(), self.device)
        lambda_returns = rollout.compute_lambda_returns(
            settings.gamma, settings.trace_decay, self.get_value_scale()
        )
        returns = to_device(lambda_returns.reshape(-1, 1).astype(np.float32), self.device)
        zeros = returns.new_zeros(1, 1)  # the returns include the bootstrap already
        if self.updates == 0 and settings.subtract_background:
            stride = max(1, len(observations) // BACKGROUND_SAMPLE_COUNT)
            self.network.set_background(observations[::stride])

        self._selected_learner.optimizer.set_learning_rate(self._compute_scheduled_learning_rate())
        batch_count = max(1, round(len(observations) / settings.batch_size))
        for _ in range(settings.n_epochs):
            permutation = self._shuffle_generator.permutation(len(observations))
            for rows in to_device(permutation, self.device).tensor_split(batch_count):
                target = Target(returns[rows], discounts=zeros, ahead=zeros)
                result = self._selected_learner.fit_target(
                    observations.index_select(0, rows), actions[rows], target
                )
                self._record_update_metrics(result.metrics)
                self.updates += 1
