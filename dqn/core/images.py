"""Detecting image observations and their axis order."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, MultiBinary

from dqn.core.array_ops import NUMPY_OPS, Array, ArrayOps

MIN_LARGE_IMAGE_SIZE = 36  # the smallest height and width that the Nature CNN accepts
MIN_IMAGE_SIZE = 5
MIN_SINGLE_CHANNEL_IMAGE_SIZE = 8
MAX_TYPICAL_CHANNEL_COUNT = 4
MAX_FINITE_BOUND = 1e18  # environments use the maximum of their dtype to mean "unbounded"

type ChannelAxis = Literal["first", "last"] | None  # None infers it from the shape


class ImageSpec(NamedTuple):
    """How an image observation is converted to a network's input."""

    shape: tuple[int, int, int]  # channels, height, width
    channels_last: bool  # in the environment's observations
    max_value: float
    dtype: type[np.generic]  # in which the image is stored

    @property
    def is_large(self) -> bool:
        """Whether the image is large enough for the Nature CNN."""
        return min(self.shape[1:]) >= MIN_LARGE_IMAGE_SIZE

    def encode_images(self, images: Array, ops: ArrayOps = NUMPY_OPS) -> Array:
        """Return `images` as [batch, channel, height, width], with stacked frames as channels."""
        if self.channels_last:
            images = ops.move_axis(images, -1, -3)
        return ops.cast(images.reshape(-1, *self.shape), self.dtype)


def detect_image(
    space: Space[Any], frame_stack: int = 1, channel_axis: ChannelAxis = None
) -> ImageSpec | None:
    """Return the `ImageSpec` of `space`, or None if its elements are not images."""
    if not isinstance(space, Box | MultiBinary) or len(space.shape) not in (2, 3, 4):
        return None
    shape = space.shape
    has_byte_values = isinstance(space, MultiBinary) or space.dtype in (np.uint8, bool)
    channels_last = False
    if frame_stack == 1 and len(shape) > 2:
        channels_last = channel_axis == "last" if channel_axis else _is_channels_last(*shape[-3:])
    height, width = shape[-3:-1] if channels_last else shape[-2:]

    if len(shape) > 2:
        min_size = MIN_IMAGE_SIZE
    elif has_byte_values:
        min_size = MIN_SINGLE_CHANNEL_IMAGE_SIZE
    else:  # a small 2D array of floats is more often a feature matrix than an image
        min_size = MIN_LARGE_IMAGE_SIZE
    if min(height, width) < min_size:
        return None

    bound = max(-float(space.low.min()), float(space.high.max())) if isinstance(space, Box) else 1
    return ImageSpec(
        shape=(math.prod(shape) // (height * width), height, width),
        channels_last=channels_last,
        max_value=bound if 0 < bound < MAX_FINITE_BOUND else 1.0,
        dtype=np.uint8 if has_byte_values else np.float32,
    )


def _is_channels_last(first_size: int, middle_size: int, last_size: int) -> bool:
    """Return whether the last of three axes holds the channels.

    If both outer axes exceed `MAX_TYPICAL_CHANNEL_COUNT`, the height and width are the two adjacent
    axes whose aspect ratio is closer to 1.
    """
    if min(first_size, last_size) <= MAX_TYPICAL_CHANNEL_COUNT:
        return last_size <= first_size
    return abs(math.log(first_size / middle_size)) <= abs(math.log(middle_size / last_size))
