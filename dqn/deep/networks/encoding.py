"""Encoding a batch of observations as one compact array, which is stored and fed to the network."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor

from dqn.core.spaces import Observations, Spaces

_TORCH_DTYPES: dict[type, torch.dtype] = {np.uint8: torch.uint8, np.float32: torch.float32}


class ObservationEncoder(NamedTuple):
    """A function that encodes a batch, with the shape and dtype of one encoded observation."""

    encode: Callable[[Observations], np.ndarray]
    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def nbytes(self) -> int:
        """The size of one encoded observation in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize


def create_encoder(spaces: Spaces) -> ObservationEncoder:
    """Return the encoder that produces state indices, features, an image or packed bytes."""

    def encode_features(observations: Observations) -> np.ndarray:
        return spaces.encode_features(spaces.split_observations(observations))

    def encode_image(observations: Observations) -> np.ndarray:
        return spaces.encode_images(spaces.split_observations(observations))[0]

    if isinstance(spaces.observation, Discrete):
        return ObservationEncoder(spaces.states, (), torch.int64)
    if not any(spaces.image_specs):
        return ObservationEncoder(encode_features, (spaces.num_features,), torch.float32)
    if len(spaces.image_specs) == 1 and (image_spec := spaces.image_specs[0]):
        return ObservationEncoder(encode_image, image_spec.shape, _TORCH_DTYPES[image_spec.dtype])
    packer = ObservationPacker(spaces)
    return ObservationEncoder(packer.pack, (sum(packer.byte_counts),), torch.uint8)


class ObservationPacker:
    """Concatenates the images and features of a Dict or Tuple as bytes, so pixels stay uint8."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces
        self._block_formats: list[tuple[tuple[int, ...], torch.dtype]] = [
            (spec.shape, _TORCH_DTYPES[spec.dtype]) for spec in spaces.image_specs if spec
        ]
        if spaces.num_features:
            self._block_formats.append(((spaces.num_features,), torch.float32))
        self.byte_counts = [
            math.prod(shape) * dtype.itemsize for shape, dtype in self._block_formats
        ]

    def pack(self, observations: Observations) -> np.ndarray:
        """Return a batch of observations as uint8 [batch, byte]."""
        leaves = self._spaces.split_observations(observations)
        blocks = self._spaces.encode_images(leaves)
        if self._spaces.num_features:
            blocks.append(self._spaces.encode_features(leaves))
        return np.hstack([block.ravel().view(np.uint8).reshape(len(block), -1) for block in blocks])

    def unpack(self, rows: Tensor) -> list[Tensor]:
        """Return the images in the packed `rows`, followed by the features if there are any."""
        blocks = rows.split(self.byte_counts, dim=1)
        # The clone aligns each block, so that it can be viewed as floats.
        return [
            block.flatten().clone().view(dtype).view(-1, *shape)
            for block, (shape, dtype) in zip(blocks, self._block_formats, strict=True)
        ]
