"""An environment's spaces, and the encodings of observations and actions that all agents use.

Observations are passed as the environment returns them, batched as a Gymnasium vector environment
batches them. Actions are passed as indices from 0.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete

from dqn.core.array_ops import NUMPY_OPS, Array, ArrayOps, flatten_rows
from dqn.core.discretizer import Discretizer
from dqn.core.images import MIN_IMAGE_SIZE, ChannelAxis, detect_image
from dqn.core.space_utils import (
    FINITE_SPACES,
    FiniteRanges,
    check_gymnasium_space,
    convert_to_batch,
    get_finite_ranges,
    iterate_leaf_spaces,
    iterate_leaf_values,
    stack_leaves,
)
from dqn.core.space_utils import Observations as Observations
from dqn.utils.errors import UsageError

type Masks = np.ndarray | None  # [batch, action], True where an action is allowed; None allows all
ObservationKind = Literal["discrete", "vector", "small_image", "image"]

MAX_ACTION_COUNT = 100_000
_MALFORMED_OBSERVATION_ERRORS = (KeyError, IndexError, TypeError, ValueError)


class Spaces:
    """The observation and action spaces of an environment.

    If `frame_stack` is above 1, the first axis of an observation holds that many frames, oldest
    first, with zeros before the start of the episode. `has_masks` means `env.action_masks=true`.
    """

    def __init__(
        self,
        observation: Space[Any],
        action: Space[Any],
        frame_stack: int = 1,
        has_masks: bool = False,
        channel_axis: ChannelAxis = None,
    ) -> None:
        check_gymnasium_space(observation)
        check_gymnasium_space(action)
        self.observation = observation
        self.action = action
        self.frame_stack = frame_stack
        self.has_masks = has_masks
        self.channel_axis = channel_axis
        if not isinstance(action, FINITE_SPACES):
            problem = "continuous" if isinstance(action, Box) else "of an unsupported type"
            raise UsageError(
                f"The action space {action} is {problem}. Q-learning needs a finite set of "
                "actions: use a Discrete, MultiDiscrete or MultiBinary space."
            )
        self.num_actions = math.prod(get_finite_ranges(action).sizes.tolist())
        if self.num_actions > MAX_ACTION_COUNT:
            raise UsageError(
                f"The action space {action} exceeds the limit of {MAX_ACTION_COUNT:,} actions."
            )

        # These three lists have one entry for each leaf of the observation space.
        self.leaf_spaces = list(iterate_leaf_spaces(observation))
        if not self.leaf_spaces or any(0 in (leaf.shape or ()) for leaf in self.leaf_spaces):
            raise UsageError(f"The observation space {observation} has an empty subspace.")
        self.image_specs = [
            detect_image(leaf, frame_stack, channel_axis) for leaf in self.leaf_spaces
        ]
        if channel_axis and not any(self.image_specs):
            raise UsageError(
                f"env.channel_axis={channel_axis} needs an image with a height and width of at "
                f"least {MIN_IMAGE_SIZE}, and {observation} has none."
            )
        self._finite_ranges = [
            get_finite_ranges(leaf) if isinstance(leaf, FINITE_SPACES) else None
            for leaf in self.leaf_spaces
        ]
        self._feature_leaves = [
            (index, self._finite_ranges[index], _get_max_byte_values(leaf))
            for index, leaf in enumerate(self.leaf_spaces)
            if not self.image_specs[index]
        ]
        self._is_single_leaf = self.leaf_spaces[0] is observation
        self._is_state_index = isinstance(observation, Discrete) and observation.start == 0

    @property
    def observation_kind(self) -> ObservationKind:
        """The category that selects the default network and hyperparameters."""
        if image_specs := [spec for spec in self.image_specs if spec]:
            is_large = self.frame_stack > 1 or any(spec.is_large for spec in image_specs)
            return "image" if is_large else "small_image"
        return "discrete" if all(self._finite_ranges) else "vector"

    @property
    def num_states(self) -> int:
        """The number of distinct observations of a finite observation space."""
        sizes = [size for ranges in self._finite_ranges if ranges for size in ranges.sizes.tolist()]
        return math.prod(sizes)

    @property
    def num_features(self) -> int:
        """The number of columns that `encode_features` returns."""
        return sum(self._count_leaf_features())

    @cached_property
    def numeric_feature_mask(self) -> np.ndarray:
        """A boolean for each column of `encode_features`: True for a Box, False for a one-hot."""
        is_numeric = [ranges is None for _, ranges, _ in self._feature_leaves]
        return np.repeat(np.array(is_numeric, np.bool_), self._count_leaf_features())

    @cached_property
    def discretizer(self) -> Discretizer:
        """The discretizer of a finite observation space, with one bin per value."""
        if not all(self._finite_ranges):
            raise UsageError(f"State indices need finite observations, not {self.observation}.")
        starts = np.concatenate([ranges.starts for ranges in self._finite_ranges if ranges])
        sizes = np.concatenate([ranges.sizes for ranges in self._finite_ranges if ranges])
        return Discretizer(starts - 0.5, np.ones(len(sizes)), sizes)

    def states(self, observations: Observations) -> np.ndarray:
        """Return a batch of finite observations as state indices below `num_states`."""
        if self._is_state_index:
            return observations
        return self.discretizer.compute_states(self.split_observations(observations))

    def split_observations(self, observations: Observations) -> list[np.ndarray]:
        """Return one array [batch, ...] for each of `leaf_spaces`."""
        if self._is_single_leaf:  # the common case, which is called at every step
            return [np.asarray(observations)]
        return list(iterate_leaf_values(self.observation, observations))

    def encode_features(self, leaves: Sequence[Array], ops: ArrayOps = NUMPY_OPS) -> Array:
        """Return the `leaves` that are not images as float32 [batch, num_features].

        Finite spaces become one-hot vectors, and uint8 values are scaled to [0, 1].
        """
        blocks = []
        for index, ranges, max_values in self._feature_leaves:
            values = flatten_rows(leaves[index])
            block = _encode_one_hot(values, ranges, ops) if ranges else ops.cast(values, np.float32)
            blocks.append(block if max_values is None else block / ops.convert_constant(max_values))
        return ops.concatenate_columns(blocks)

    def encode_images(self, leaves: Sequence[Array], ops: ArrayOps = NUMPY_OPS) -> list[Array]:
        """Return each of the `leaves` that is an image as [batch, channel, height, width]."""
        pairs = zip(self.image_specs, leaves, strict=True)
        return [spec.encode_images(leaf, ops) for spec, leaf in pairs if spec]

    def decode_actions(self, indices: np.ndarray) -> np.ndarray:
        """Return action indices as elements of the action space."""
        if isinstance(self.action, Discrete):
            return (indices + int(self.action.start)).astype(self.action.dtype, copy=False)
        starts, sizes = get_finite_ranges(self.action)
        actions = np.stack(np.unravel_index(indices, tuple(sizes)), axis=1) + starts
        return actions.reshape(-1, *(self.action.shape or ())).astype(self.action.dtype)

    def validate_observations(
        self, observations: Observations, is_single: bool = False
    ) -> Observations:
        """Return a caller's observations as a batch of arrays, or raise `UsageError`."""
        try:
            return convert_to_batch(self.observation, observations, is_single)
        except _MALFORMED_OBSERVATION_ERRORS as error:
            expected = "an observation" if is_single else "a batch of observations"
            raise UsageError(
                f"Expected {expected} from {self.observation}: {_format_cause(error)}."
            ) from error

    def stack_observations(self, observations: list[Any]) -> Observations:
        """Return one observation of each environment as a batch, or raise `UsageError`."""
        try:
            stacked = stack_leaves(self.observation, observations)
            return convert_to_batch(self.observation, stacked, is_single=False)
        except _MALFORMED_OBSERVATION_ERRORS as error:
            raise UsageError(
                "The environment returned an observation outside its observation_space, "
                f"{self.observation}: {_format_cause(error)}."
            ) from error

    def validate_masks(self, masks: object, batch_size: int) -> np.ndarray:
        """Return `masks` as booleans [batch_size, action], or raise `UsageError`."""
        try:
            array = np.asarray(masks)
            has_expected_shape = array.shape == (batch_size, self.num_actions)
            is_valid = has_expected_shape and np.isin(array, (0, 1)).all()
        except ValueError:  # the rows differ in length
            is_valid = False
        if not is_valid:
            raise UsageError(
                f"An action mask must hold a 0 or 1 for each of the {self.num_actions} actions, "
                f"with one mask for each observation; got {str(masks)[:80]}."
            )
        if not array.any(axis=1).all():
            raise UsageError("An action mask allows no action in a state that is not terminal.")
        return array.astype(np.bool_)

    def is_single_observation(self, observation: Observations) -> bool:
        """Return whether `observation` lacks the batch axis."""
        try:
            first_leaf = next(iterate_leaf_values(self.observation, observation))
        except _MALFORMED_OBSERVATION_ERRORS:
            return True  # `validate_observations` reports the cause
        return first_leaf.ndim == len(self.leaf_spaces[0].shape or ())

    def _count_leaf_features(self) -> list[int]:
        """Return the number of features of each leaf that is not an image."""
        return [
            int(ranges.sizes.sum()) if ranges else math.prod(self.leaf_spaces[index].shape or ())
            for index, ranges, _ in self._feature_leaves
        ]


def _format_cause(error: Exception) -> str:
    return f"the key {error} is missing" if isinstance(error, KeyError) else str(error)


def _get_max_byte_values(space: Space[Any]) -> np.ndarray | None:
    """Return the divisors that scale a uint8 Box to [0, 1], or None for any other space."""
    if isinstance(space, Box) and space.dtype == np.uint8:
        return np.maximum(space.high.ravel(), 1).astype(np.float32)
    return None


def _encode_one_hot(values: Array, ranges: FiniteRanges, ops: ArrayOps) -> Array:
    """Return the one-hot vectors of the columns of `values`, concatenated, as float32."""
    starts, sizes = ranges
    source_columns = np.repeat(np.arange(len(sizes)), sizes)
    first_features = np.cumsum(sizes) - sizes
    categories = np.arange(len(source_columns)) + (starts - first_features)[source_columns]
    repeated_values = ops.cast(values, np.int64)[:, ops.convert_constant(source_columns)]
    return ops.cast(repeated_values == ops.convert_constant(categories), np.float32)
