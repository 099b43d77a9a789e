"""The replay buffer. It stores each frame once, and transitions as indices of their frames."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dqn.core.spaces import Masks, Observations
from dqn.core.state import SavedState, State, Stateful
from dqn.core.step import Step
from dqn.deep.learning.targets import Batch
from dqn.deep.networks.encoding import ObservationEncoder
from dqn.deep.replay.n_step import ZERO_FRAME_INDEX, NStepAccumulator, Transitions
from dqn.deep.replay.ring_buffer import RingBuffer
from dqn.utils.errors import UsageError


class ReplaySpec(NamedTuple):
    """The properties that determine the size of a replay buffer."""

    capacity: int
    encoder: ObservationEncoder
    frame_stack: int
    num_envs: int
    n_steps: int
    mask_size: int = 0  # the number of actions, or 0 without action masks

    @property
    def max_frame_span(self) -> int:
        """The maximum number of frames stored from a transition's start to its insertion."""
        return 2 * self.num_envs * (self.n_steps + self.frame_stack)

    @property
    def frame_row_count(self) -> int:
        """The number of frames that are allocated, including the all-zero padding frame."""
        return 1 + self.capacity + 2 * self.max_frame_span

    @property
    def nbytes(self) -> int:
        """The size of the buffer in bytes."""
        frame_bytes = self.encoder.nbytes // self.frame_stack + self.mask_size
        index_bytes = 4 * (2 * self.frame_stack + 1)
        # The float32 return and discount take 8 bytes, as does the int64 frame count at insertion.
        transition_bytes = index_bytes + 8 + 8
        return self.frame_row_count * frame_bytes + self.capacity * transition_bytes


class ReplayBuffer(Stateful):
    """The latest n-step transitions. Their ids count up, from `oldest` to `count - 1`.

    A step adds one frame, and a truncation adds another for its final observation. The number of
    frames is fixed, so with frequent truncations fewer than `capacity` transitions are stored.

    Attributes:
        oldest: The id of the oldest stored transition.
        capacity: The maximum number of transitions. A transition's slot is its id modulo this.
        device: The device of the stored data.
        current_stacks: The frame indices [env, frame_stack] of the current observations.
    """

    def __init__(self, spec: ReplaySpec, gamma: float, device: torch.device) -> None:
        self.capacity = spec.capacity
        self.device = device
        self.oldest = 0
        self.current_stacks = np.empty((0, spec.frame_stack), np.int64)
        self._encoder = spec.encoder
        self._frame_stack = spec.frame_stack
        self._max_frame_span = spec.max_frame_span
        self._accumulator = NStepAccumulator(spec.num_envs, spec.n_steps, spec.frame_stack, gamma)

        def allocate_rows(row_count: int, column_count: int, dtype: torch.dtype) -> Tensor:
            return torch.empty(row_count, column_count, dtype=dtype, device=device)

        # The zero frame comes before the ring buffer, so that frames keep their indices when a run
        # is resumed with a larger capacity.
        frame_size = math.prod(spec.encoder.shape) // spec.frame_stack
        self._frame_table = allocate_rows(spec.frame_row_count, frame_size, spec.encoder.dtype)
        self._frame_table[ZERO_FRAME_INDEX] = 0
        self._frames = RingBuffer(self._frame_table[1:])
        # An observation's action mask has the index of its newest frame.
        self._mask_table = allocate_rows(spec.frame_row_count, spec.mask_size, torch.bool)
        self._masks = RingBuffer(self._mask_table[1:])

        # These three have a row per transition. See `Transitions` for the columns of the first two.
        index_count = 2 * spec.frame_stack + 1
        self._indices = RingBuffer(allocate_rows(spec.capacity, index_count, torch.int32))
        self._target_terms = RingBuffer(allocate_rows(spec.capacity, 2, torch.float32))
        self._insertion_frame_array = np.empty(spec.capacity, np.int64)
        self._insertion_frame_counts = RingBuffer(torch.from_numpy(self._insertion_frame_array))

    @property
    def count(self) -> int:
        """The number of transitions that were ever added, which is the id of the next one."""
        return self._indices.count

    @property
    def nbytes(self) -> int:
        """The size of the allocated storage in bytes."""
        ring_buffers = (self._indices, self._target_terms, self._insertion_frame_counts)
        tables = [self._frame_table, self._mask_table, *(ring.data for ring in ring_buffers)]
        return sum(table.nbytes for table in tables)

    def __len__(self) -> int:
        return self.count - self.oldest

    def add(self, step: Step) -> None:
        """Store the new frames of `step` and the n-step transitions that it completes."""
        if len(self.current_stacks) == 0:
            initial_frames = self._split_frames(step.observations).swapaxes(0, 1)
            columns = [self._store_frames(frames, step.masks) for frames in initial_frames]
            self.current_stacks = np.stack(columns, axis=1)
        newest_frames = self._split_frames(step.current_observations)[:, -1]
        current_indices = self._store_frames(newest_frames, step.current_masks)
        final_indices = current_indices[:0]
        if np.count_nonzero(step.truncated):
            rows = step.truncated & ~step.terminated
            final_frames = self._split_frames(step.next_observations)[rows, -1]
            final_masks = None if step.next_masks is None else step.next_masks[rows]
            final_indices = self._store_frames(final_frames, final_masks)
        self._store_transitions(
            self._accumulator.add_step(step, self.current_stacks, current_indices, final_indices)
        )

    def cut_off(self) -> None:
        """Truncate the current episodes. The next step starts new ones."""
        if len(self.current_stacks):
            self._store_transitions(self._accumulator.flush(self.current_stacks))
            self.current_stacks = self.current_stacks[:0]

    def get_slots(self, transition_ids: np.ndarray | Tensor) -> np.ndarray | Tensor:
        """Return the storage indices of `transition_ids`, or raise `UsageError` for invalid ids."""
        if isinstance(transition_ids, Tensor) and not transition_ids.is_cpu:
            return transition_ids % self.capacity  # a check would synchronize with the GPU
        ids = np.asarray(transition_ids)
        min_id, max_id = ids.min(), ids.max()
        if min_id < self.oldest or max_id >= self.count or ids.dtype.kind != "i":
            raise UsageError(
                f"The sampler returned {ids.dtype} transition ids from {min_id} to {max_id}. They "
                f"must be signed integers with replay.oldest ({self.oldest}) <= id < replay.count "
                f"({self.count})."
            )
        return ids % self.capacity

    def gather(self, slots: Tensor) -> Batch:
        """Return the transitions at `slots`, a tensor on the buffer's device."""
        indices = _select_rows(self._indices.data, slots)
        target_terms = _select_rows(self._target_terms.data, slots)
        stacks = indices[:, : self._frame_stack]
        next_stacks = indices[:, self._frame_stack : -1]
        masks = next_masks = None
        if self._masks.count:
            masks = _to_tensor(_select_rows(self._mask_table, stacks[:, -1]))
            next_masks = _to_tensor(_select_rows(self._mask_table, next_stacks[:, -1]))
        return Batch(
            observations=self.gather_observations(stacks),
            actions=_to_tensor(indices[:, -1]).long(),
            returns=_to_tensor(target_terms[:, :1]),
            discounts=_to_tensor(target_terms[:, 1:]),
            next_observations=self.gather_observations(next_stacks),
            masks=masks,
            next_masks=next_masks,
        )

    def gather_observations(self, stacks: np.ndarray | Tensor) -> Tensor:
        """Return the encoded observations with the frame indices `stacks` [batch, frame_stack]."""
        frames = _select_rows(self._frame_table, stacks.ravel())
        return _to_tensor(frames.reshape(-1, *self._encoder.shape))

    def get_state(self) -> State:
        return {
            "frames": self._frames,
            "masks": self._masks,
            "indices": self._indices,
            "values": self._target_terms,
            "insertion_frame_counts": self._insertion_frame_counts,
            "oldest": self.oldest,
            "current_stacks": self.current_stacks,
            "accumulator": self._accumulator,
        }

    def set_state(self, state: SavedState) -> None:
        state.restore("frames", self._frames)
        state.restore("masks", self._masks)
        state.restore("indices", self._indices)
        state.restore("values", self._target_terms)
        state.restore("insertion_frame_counts", self._insertion_frame_counts)
        self.oldest = state["oldest"]
        self.current_stacks = state["current_stacks"]
        state.restore("accumulator", self._accumulator)

    def _split_frames(self, observations: Observations) -> np.ndarray:
        """Return `observations` encoded as flat frames [env, frame_stack, value]."""
        encoded = self._encoder.encode(observations)
        return encoded.reshape(len(encoded), self._frame_stack, -1)

    def _store_frames(self, frames: np.ndarray, masks: Masks) -> np.ndarray:
        """Append `frames` with their action masks, and return their indices in the frame table."""
        start = self._frames.count
        self._frames.append(frames)
        if masks is not None:
            self._masks.append(masks)
        return np.arange(start, start + len(frames)) % self._frames.capacity + 1

    def _store_transitions(self, transitions: Transitions) -> None:
        """Append `transitions`, and evict those whose frames may soon be overwritten."""
        frame_count = self._frames.count
        self._indices.append(transitions.indices)
        self._target_terms.append(transitions.target_terms)
        self._insertion_frame_counts.append(
            np.array([frame_count]).repeat(len(transitions.target_terms))
        )

        self.oldest = max(self.oldest, self.count - self.capacity)
        min_frame_count = frame_count - self._frames.capacity + self._max_frame_span
        frame_counts = self._insertion_frame_array
        while len(self) and frame_counts[self.oldest % self.capacity] < min_frame_count:
            self.oldest += 1


def _select_rows(table: Tensor, indices: np.ndarray | Tensor) -> np.ndarray | Tensor:
    """Return `table[indices]`. On the CPU it is an array, which is much cheaper to slice."""
    if table.is_cpu:
        return table.numpy().take(indices, axis=0)
    return table.index_select(0, _to_tensor(indices))


def _to_tensor(rows: np.ndarray | Tensor) -> Tensor:
    return torch.from_numpy(rows) if isinstance(rows, np.ndarray) else rows
