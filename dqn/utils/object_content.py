"""Reading the data of arbitrary objects, for digests."""

import math
import re
import sys
import time
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

import numpy as np

from dqn.utils.syntax_trees import compute_digest

MAX_ARRAY_ELEMENTS = 10**8
MAX_WALL_CLOCK_AGE_SECONDS = 1e7  # a float this close to the current time is a timestamp
MAX_PERF_COUNTER_AGE_SECONDS = 1.0


def is_timestamp(value: object) -> bool:
    """Return whether `value` looks like a recent result of `time.time` or `time.perf_counter`."""
    if type(value) is not float or value.is_integer():
        return False
    return (
        0 <= time.time() - value < MAX_WALL_CLOCK_AGE_SECONDS
        or 0 <= time.perf_counter() - value < MAX_PERF_COUNTER_AGE_SECONDS
    )


def get_attributes(instance: object) -> dict[str, object]:
    """Return the attributes of `instance`, including those in `__slots__`."""
    attributes = dict(getattr(instance, "__dict__", {}))
    for cls in type(instance).__mro__:
        if vars(cls).get("__slots__"):
            for name, descriptor in vars(cls).items():
                if type(descriptor) is MemberDescriptorType:
                    with suppress(AttributeError):  # the slot is empty
                        attributes[name] = descriptor.__get__(instance)
    return attributes


def compute_array_digest(value: Any) -> str | None:
    """Return the digest of a tensor, a data frame or the like, or None for any other `value`."""
    if not hasattr(type(value), "__array__"):
        return None
    try:
        if math.prod(getattr(value, "shape", ())) > MAX_ARRAY_ELEMENTS:  # it may be on disk
            return str(tuple(value.shape))
        torch = sys.modules.get("torch")
        is_tensor = torch is not None and isinstance(value, torch.Tensor)
        array = np.asarray(value.detach().cpu().double() if is_tensor else value)
    except (RuntimeError, TypeError, ValueError):  # a sparse array, or one on another device
        return None
    content = remove_addresses(repr(array.tolist())) if array.dtype.hasobject else array.tobytes()
    return f"{compute_digest(content)}{array.shape}"


def remove_addresses(text: str) -> str:
    """Return a `repr` without the memory addresses, which differ in each process."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)
