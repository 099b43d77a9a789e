"""DQN (Mnih et al., 2015). Its extensions are settings of this one agent."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor

from dqn.core.action_selection import sample_actions
from dqn.core.agent import AgentContext
from dqn.core.capabilities import AgentInfo
from dqn.core.rng import AgentStream, derive_seed
from dqn.core.spaces import Masks, Observations, Spaces
from dqn.core.state import SavedState, State
from dqn.core.step import Step
from dqn.deep.agent import BACKGROUND_SAMPLE_COUNT, NetworkAgent
from dqn.deep.device import to_device
from dqn.deep.heads.factory import create_head
from dqn.deep.learning.learner import DQNLearner
from dqn.deep.networks.encoding import create_encoder
from dqn.deep.replay.buffer import ReplayBuffer, ReplaySpec
from dqn.deep.replay.samplers import Sampler, SamplerArray, create_sampler
from dqn.deep.reward_variance import RewardVariance
from dqn.deep.settings import DQNSettings
from dqn.utils.errors import UsageError
from dqn.utils.memory import require_memory

MAX_REPLAY_GPU_FRACTION = 0.8  # of the free memory; the rest is for the networks and minibatches
MAX_SUM_TREE_BYTES_PER_TRANSITION = 32
MIN_BATCH_COPIES = 4  # the observations and the next observations, as stored and as floats


class DQN(NetworkAgent):
    """The DQN agent. A subclass may override `act`, `observe` and `update`, or modify `network`.

    Attributes:
        network: The online network, a `torch.nn.Module` with the submodules `torso` and `output`.
        head: The `Head` that interprets its outputs.
        device: The `torch.device` of both.
        replay: The replay buffer. It exists only during training.
        sampler: The `Sampler` that draws minibatches from it. It exists only during training.
    """

    extends = "dqn"

    settings: DQNSettings
    replay: ReplayBuffer
    sampler: Sampler
    _selected_learner: DQNLearner
    _reward_variance: RewardVariance | None
    _stored_observations: Observations  # set if `act` can read them from `replay`

    def __init__(self, settings: DQNSettings, context: AgentContext) -> None:
        super().__init__(settings, context, create_head(settings))
        self._reward_variance = None
        if settings.variance_weighting and isinstance(self.spaces.observation, Discrete):
            spaces = self.spaces
            self._reward_variance = RewardVariance(
                spaces.num_states, spaces.num_actions, self.device
            )

    def act(self, observations: Observations, masks: Masks = None) -> np.ndarray:
        rows = np.arange(self.context.num_envs)
        if self.steps < self.settings.learning_starts:
            # Ties are broken at random, so equal Q-values give a uniformly random action.
            zeros = np.zeros((len(rows), self.spaces.num_actions), np.float32)
            epsilon, temperature = self.get_exploration_parameters()
            return sample_actions(zeros, rows, epsilon, temperature, self._action_rng_state, masks)
        if observations is self._stored_observations:
            stacks = self.replay.current_stacks
            q_values = self._selected_learner.compute_q_values_from_replay(self.replay, stacks)
        else:
            q_values = self._selected_learner.compute_q_values(
                self._create_network_inputs(observations)
            )
        return self._select_exploring_actions(
            observations, self._copy_to_host(q_values), rows, masks
        )

    def observe(self, step: Step) -> None:
        step = self._apply_step_settings(step)
        self._update_normalization(step)
        if self._reward_variance is not None:
            states = self.spaces.states(step.observations)
            scale = self.get_value_scale()
            self._reward_variance.add_rewards(states, step.actions, step.rewards, scale)
        self.replay.add(step)
        self.head.observe(step)
        if self._can_act_from_replay():
            self._stored_observations = step.current_observations
        super().observe(step)
        if self.updates == 0 and self._is_budget_exhausted():
            raise UsageError(
                f"The budget was exhausted after {self.steps:,} steps, before the first update. "
                "Increase total_steps or total_episodes, or lower "
                f"agent.learning_starts ({self.settings.learning_starts})."
            )

    def learn(self) -> None:
        # Including the steps in progress makes the number of updates independent of `num_envs`.
        steps = min(self.steps + self.context.num_envs, self._budget_step_limit)
        due_updates = self._count_due_updates(steps)
        if self.updates >= due_updates or len(self.replay) == 0:
            return
        if self.updates == 0 and self.settings.subtract_background:
            self._estimate_background()
        self._selected_learner.optimizer.set_learning_rate(self._compute_scheduled_learning_rate())
        while self.updates < due_updates:
            previous_target_updates = self._count_target_updates(self.updates)
            batch_count = self._count_next_batches(due_updates)
            if batch_count == 1:
                self.update()
            else:
                self._update_on_minibatches(batch_count)
            if count := self._count_target_updates(self.updates) - previous_target_updates:
                # One Polyak update with this coefficient equals `count` of them with `tau`.
                self._selected_learner.update_target_network(1 - (1 - self.settings.tau) ** count)

    def update(self) -> None:
        """Sample one minibatch, take a gradient step on it and pass the priorities to `sampler`."""
        self._update_on_minibatches(batch_count=1)

    def cut_off(self, observations: Observations, masks: Masks) -> None:
        super().cut_off(observations, masks)
        self.replay.cut_off()
        self.head.cut_off()
        self.sampler.cut_off()

    def get_agent_info(self) -> AgentInfo:
        info = super().get_agent_info()
        description = info.description
        if self.replay.device != self.device:
            description += ", with its replay buffer in host memory"
        target_network_bytes = 4 * info.parameter_count
        used_fraction = min(1, self.replay.count / self.replay.capacity)
        used_replay_bytes = round(self.replay.nbytes * used_fraction)
        memory_bytes = info.memory_bytes + target_network_bytes + used_replay_bytes
        return info._replace(description=description, memory_bytes=memory_bytes)

    def get_state(self) -> State:
        return super().get_state() | {
            "replay": self.replay,
            "sampler": self.sampler,
            "reward_variance": self._reward_variance,
        }

    def set_state(self, state: SavedState) -> None:
        super().set_state(state)
        state.restore("replay", self.replay)
        state.restore("sampler", self.sampler)
        state.restore("reward_variance", self._reward_variance)

    @contextmanager
    def _allocate_buffers(self) -> Iterator[None]:
        self._check_budget_allows_updates()
        self.replay = self._allocate_replay_storage()
        seed = derive_seed(self.context.seed, AgentStream.BATCH_SAMPLING)
        self.sampler = create_sampler(self.replay, self.settings, seed)
        self._stored_observations = None
        try:
            yield
        finally:  # a trained agent must not keep gigabytes of frames in memory
            del self.replay, self.sampler

    def _create_reference_learner(self) -> DQNLearner:
        scale = None if self._learned_value_scale is None else self._learned_value_scale.tensor
        weights = None if self._reward_variance is None else self._reward_variance.weights
        return DQNLearner(self.network, self.head, self.settings, self.generator, scale, weights)

    def _rescale_stored_values(self, factor: float) -> None:
        self._selected_learner.target_network.rescale_outputs(factor)

    def _can_act_from_replay(self) -> bool:
        """Return whether the frames are on a GPU, where `act` need not transfer them again."""
        return self.replay.device.type != "cpu"

    def _update_on_minibatches(self, batch_count: int) -> None:
        transition_ids, weights = self._sample_ids_and_weights(
            batch_count * self.settings.batch_size
        )
        slots = self.replay.get_slots(transition_ids)
        if isinstance(weights, Tensor):
            weights = weights.float().reshape(len(slots))
        elif weights is not None:
            weights = np.asarray(weights, np.float32).reshape(len(slots))
        metrics, priorities = self._selected_learner.update_from_replay(self.replay, slots, weights)
        self._record_update_metrics(metrics)
        self.sampler.update(transition_ids, priorities)
        self.updates += batch_count

    def _sample_ids_and_weights(self, count: int) -> tuple[SamplerArray, SamplerArray | None]:
        sample = self.sampler.sample(count, self.progress)
        if isinstance(sample, tuple) and len(sample[0]) == count:
            return sample
        call = f"{type(self.sampler).__name__}.sample(count={count})"
        if not isinstance(sample, tuple):
            raise UsageError(
                f"{call} must return (transition ids, weights or None), not a value of type "
                f"{type(sample).__name__}."
            )
        raise UsageError(f"{call} returned {len(sample[0])} ids; expected {count}.")

    def _count_due_updates(self, steps: int) -> int:
        """Return the total number of updates that the schedule calls for after `steps`."""
        return int((steps - self.settings.learning_starts) / self.settings.update_interval)

    def _count_target_updates(self, updates: int) -> int:
        """Return the total number of target updates that are due after `updates`."""
        return int(updates * self.settings.update_interval / self.settings.target_update_interval)

    def _count_next_batches(self, due_updates: int) -> int:
        """Return the minibatch count of the next learner call, which spans no target update."""
        max_count = min(due_updates - self.updates, self._selected_learner.max_batches_per_call)
        target_updates = self._count_target_updates(self.updates)
        for count in range(1, max_count):
            if self._count_target_updates(self.updates + count) != target_updates:
                return count
        return max_count

    def _estimate_background(self) -> None:
        transition_ids, _ = self._sample_ids_and_weights(BACKGROUND_SAMPLE_COUNT)
        slots = to_device(self.replay.get_slots(transition_ids), self.replay.device)
        observations = self.replay.gather(slots).observations
        self.network.set_background(observations)
        self._selected_learner.target_network.set_background(observations)

    def _check_budget_allows_updates(self) -> None:
        """Raise `UsageError` if the run is certain to end before its first update."""
        settings, context = self.settings, self.context
        total_steps, total_episodes = context.budget
        max_steps = self._budget_step_limit
        limiting_setting = f"total_steps={total_steps}"
        if total_episodes and context.time_limit:
            max_episode_steps = (total_episodes + context.num_envs) * context.time_limit
            if max_episode_steps < max_steps:
                max_steps = max_episode_steps
                limiting_setting = f"total_episodes={total_episodes}"
        if self._count_due_updates(max_steps) < 1:
            raise UsageError(
                f"This run would never update: {limiting_setting} is too small for "
                f"agent.learning_starts={settings.learning_starts} and "
                f"agent.update_interval={settings.update_interval:g}."
            )
        if max_steps <= context.num_envs:
            raise UsageError(
                f"This run would never update: {limiting_setting} is reached by one step of "
                f"num_envs={context.num_envs}."
            )

    def _allocate_replay_storage(self) -> ReplayBuffer:
        """Return the replay buffer, on the GPU if it fits there, or raise `UsageError`."""
        settings, context = self.settings, self.context
        spec = create_replay_spec(settings, self.spaces, context.num_envs, context.total_steps)
        free_gpu_bytes = (
            torch.cuda.mem_get_info(self.device)[0] if self.device.type == "cuda" else 0
        )
        fits_on_gpu = spec.nbytes <= MAX_REPLAY_GPU_FRACTION * free_gpu_bytes
        replay_device = self.device if fits_on_gpu else torch.device("cpu")

        host_bytes = compute_replay_host_bytes(settings, spec, is_on_gpu=fits_on_gpu)
        if spec.capacity > spec.max_frame_span:
            hint = "Lower agent.buffer_size."
        else:  # the frames of pending n-step transitions dominate
            hint = "Lower num_envs or agent.n_steps."
        require_memory(host_bytes, f"A replay buffer of {spec.capacity:,} steps", hint)
        batch_bytes = MIN_BATCH_COPIES * settings.batch_size * self._network_input_encoder.nbytes
        require_memory(
            batch_bytes,
            f"A batch of {settings.batch_size:,} transitions",
            "Lower agent.batch_size.",
        )
        return ReplayBuffer(spec, settings.gamma, replay_device)


def create_replay_spec(
    settings: DQNSettings, spaces: Spaces, num_envs: int, total_steps: int | None
) -> ReplaySpec:
    """Return the spec of the replay buffer that a run allocates."""
    # A step adds at most two frames, so a short run never fills a larger buffer.
    max_frame_count = 2 * (total_steps + num_envs) if total_steps else sys.maxsize
    return ReplaySpec(
        capacity=min(settings.buffer_size, max_frame_count),
        encoder=create_encoder(spaces),
        frame_stack=spaces.frame_stack,
        num_envs=num_envs,
        n_steps=settings.n_steps,
        mask_size=spaces.num_actions if spaces.has_masks else 0,
    )


def compute_replay_host_bytes(settings: DQNSettings, spec: ReplaySpec, is_on_gpu: bool) -> int:
    """Return the host memory that the replay buffer of `spec` and its sampler need."""
    sampler_bytes = MAX_SUM_TREE_BYTES_PER_TRANSITION * spec.capacity if settings.prioritized else 0
    return sampler_bytes if is_on_gpu else sampler_bytes + spec.nbytes
