"""Converting Gymnasium spaces to JSON data and back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from dqn.config.tagged_values import add_type_tags, remove_type_tags
from dqn.utils.memory import require_memory


def encode_space(space: Space[Any]) -> dict[str, object]:
    """Return `space` as JSON data. Two spaces with equal results are interchangeable."""
    dtype = {} if space.dtype in (None, np.int64) else {"dtype": str(space.dtype)}
    match space:
        case Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start), **dtype}
        case MultiDiscrete():
            sizes, starts = space.nvec.tolist(), space.start.tolist()
            return {"type": "MultiDiscrete", "n": sizes, "start": starts, **dtype}
        case MultiBinary():
            return {"type": "MultiBinary", "n": np.array(space.n).tolist()}
        case Tuple():
            return {"type": "Tuple", "parts": [encode_space(subspace) for subspace in space]}
        case Dict():
            pairs = [[add_type_tags(key), encode_space(space[key])] for key in space]
            return {"type": "Dict", "parts": pairs}
    assert isinstance(space, Box)
    return {
        "type": "Box",
        "low": _encode_bound(space.low),
        "high": _encode_bound(space.high),
        "shape": space.shape,
        "dtype": space.dtype.name,
    }


def decode_space(data: Mapping[str, Any]) -> Space[Any]:
    """Invert `encode_space`."""
    dtype: Any = np.dtype(data.get("dtype", "int64"))
    match data["type"]:
        case "Discrete":
            return Discrete(data["n"], start=data["start"], dtype=dtype)
        case "MultiDiscrete":
            return MultiDiscrete(data["n"], start=data["start"], dtype=dtype)
        case "MultiBinary":
            return MultiBinary(data["n"])
        case "Tuple":
            return Tuple([decode_space(subspace) for subspace in data["parts"]])
        case "Dict":
            pairs = data["parts"]
            return Dict([(remove_type_tags(key), decode_space(value)) for key, value in pairs])
        case "Box":
            bytes_per_element = 2 * dtype.itemsize + 2  # two bounds, and whether each is finite
            require_memory(math.prod(data["shape"]) * bytes_per_element, "The saved Box space")
            low = np.full(data["shape"], data["low"], dtype)
            high = np.full(data["shape"], data["high"], dtype)
            return Box(low, high, dtype=dtype)
    raise ValueError(f"unknown space type {data['type']!r}")


def _encode_bound(bound: np.ndarray) -> object:
    """Return a Box's bound as one number if it is constant, as an image's is, or else as lists."""
    is_constant = (bound == bound.flat[0]).all()
    return (bound.flat[0] if is_constant else bound).tolist()
