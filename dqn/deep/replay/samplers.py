"""Samplers, which select the transitions of each minibatch from the replay buffer."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from dqn.core.registry import create_component, get_component_class
from dqn.core.state import SavedState, State, Stateful
from dqn.deep.device import to_device
from dqn.deep.replay.buffer import ReplayBuffer
from dqn.deep.replay.sum_tree import PrefixSumIndex, SumTree
from dqn.deep.settings import DQNSettings

MIN_PRIORITY = 1e-6  # at 0, a transition would never be sampled again

type SamplerArray = np.ndarray | Tensor  # a tensor is on the replay buffer's device


class Sampler(Stateful, ABC):
    """Base class of a replay sampler (`agent.sampler`).

    Attributes:
        replay: The replay buffer. It stores the transition ids from `replay.oldest` to
            `replay.count - 1`, in the order in which they were added.
        settings: The agent's settings.
        generator: A seeded `numpy.random.Generator`.
    """

    replay: ReplayBuffer
    settings: DQNSettings
    generator: np.random.Generator

    def __init__(
        self, replay: ReplayBuffer, settings: DQNSettings, generator: np.random.Generator
    ) -> None:
        self.replay = replay
        self.settings = settings
        self.generator = generator

    @abstractmethod
    def sample(self, count: int, progress: float) -> tuple[SamplerArray, SamplerArray | None]:
        """Return `count` transition ids, and their loss weights, or None if all weights are 1.

        Each is an array, or a tensor on `replay.device`. `progress` rises from 0 to 1 over the run.
        """

    def update(self, numbers: SamplerArray, priorities: Tensor) -> None:
        """Receive the head's `priorities` for `numbers`, the transition ids of the last sample."""

    def cut_off(self) -> None:
        """Discard per-episode state. Called when a resumed run has to start new episodes."""

    def get_state(self) -> State:
        return {"generator": self.generator}

    def set_state(self, state: SavedState) -> None:
        state.restore("generator", self.generator)


class UniformSampler(Sampler):
    """Samples uniformly with replacement. The ids do not depend on the device."""

    def sample(self, count: int, progress: float) -> tuple[np.ndarray, None]:
        return self.generator.integers(self.replay.oldest, self.replay.count, count), None


class PrioritizedSampler(Sampler):
    """Proportional prioritized replay (Schaul et al., 2016), with stratified sampling.

    The priorities are stored on the replay buffer's device, so the host never waits for a GPU.
    They are stored after being raised to `priority_exponent`.
    """

    _priority_index: SumTree | PrefixSumIndex
    _max_priority: Tensor  # the running maximum, given to new transitions
    _min_priority: Tensor
    _indexed_oldest: int  # `replay.oldest` and `replay.count` when the index was last updated
    _indexed_count: int

    def __init__(
        self, replay: ReplayBuffer, settings: DQNSettings, generator: np.random.Generator
    ) -> None:
        super().__init__(replay, settings, generator)
        if replay.device.type == "cpu":
            self._priority_index = SumTree(replay.capacity)
        else:
            self._priority_index = PrefixSumIndex(replay.capacity, replay.device)
        self._max_priority = self._priority_index.priorities.new_ones(())
        self._min_priority = torch.full_like(self._max_priority, MIN_PRIORITY)
        self._indexed_oldest = self._indexed_count = 0

    def sample(self, count: int, progress: float) -> tuple[Tensor, Tensor]:
        self._update_index()
        fractions = (np.arange(count) + self.generator.random(count)) / count
        slots = self._priority_index.find_slots(to_device(fractions, self.replay.device))
        oldest = self._indexed_oldest
        transition_ids = oldest + (slots - oldest) % self.replay.capacity

        beta = self.settings.importance_exponent
        if self.settings.anneal_importance:
            beta += (1 - beta) * progress
        priorities = self._priority_index.priorities[slots]
        return transition_ids, (priorities.min() / priorities) ** beta

    def update(self, numbers: SamplerArray, priorities: Tensor) -> None:
        # `fmax` also replaces a NaN, which the agent reports from the loss.
        priorities = priorities.to(self.replay.device).double().fmax(self._min_priority)
        priorities = priorities**self.settings.priority_exponent
        self._max_priority = self._max_priority.maximum(priorities.max())
        slots = to_device(numbers % self.replay.capacity, self.replay.device)
        self._priority_index.set_priorities(slots, priorities)

    def get_state(self) -> State:
        return super().get_state() | {
            "max_priority": self._max_priority,
            "indexed_oldest": self._indexed_oldest,
            "indexed_count": self._indexed_count,
            "priorities": self._get_used_priorities(),
        }

    def set_state(self, state: SavedState) -> None:
        super().set_state(state)
        self._max_priority = torch.as_tensor(
            state["max_priority"], dtype=torch.float64, device=self.replay.device
        )
        self._indexed_oldest = state["indexed_oldest"]
        self._indexed_count = state["indexed_count"]
        priorities = torch.empty_like(self._get_used_priorities())
        state.restore("priorities", priorities)
        self._priority_index.set_priorities(self._get_slots(0, len(priorities)), priorities)

    def _get_used_priorities(self) -> Tensor:
        return self._priority_index.priorities[: min(self._indexed_count, self.replay.capacity)]

    def _update_index(self) -> None:
        """Give evicted transitions the priority 0, and new ones the maximum priority."""
        replay = self.replay
        # An evicted slot that has been reused is overwritten below.
        first_evicted = max(self._indexed_oldest, replay.count - replay.capacity)
        if first_evicted < replay.oldest:
            slots = self._get_slots(first_evicted, replay.oldest)
            self._priority_index.set_priorities(slots, self._max_priority.new_zeros(len(slots)))
        first_new_id = max(self._indexed_count, replay.oldest)
        if first_new_id < replay.count:
            slots = self._get_slots(first_new_id, replay.count)
            priorities = self._max_priority.expand(len(slots)).contiguous()
            self._priority_index.set_priorities(slots, priorities)
        self._indexed_oldest = replay.oldest
        self._indexed_count = replay.count

    def _get_slots(self, start_id: int, end_id: int) -> Tensor:
        return torch.arange(start_id, end_id, device=self.replay.device) % self.replay.capacity


def create_sampler(
    replay: ReplayBuffer, settings: DQNSettings, seed: np.random.SeedSequence
) -> Sampler:
    """Return the sampler that `agent.sampler` or, without it, `agent.prioritized` selects."""
    sampler_class: type[Sampler] = PrioritizedSampler if settings.prioritized else UniformSampler
    if settings.sampler:
        sampler_class = get_component_class(settings.sampler, Sampler)
    generator = np.random.default_rng(seed)
    return create_component(sampler_class, replay=replay, settings=settings, generator=generator)
