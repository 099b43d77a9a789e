"""Functions on Gymnasium spaces. A leaf is a subspace that is not a Tuple or a Dict."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from dqn.utils.errors import UsageError

type Observations = Any  # an array [batch, ...], or a tuple or dict of those

FINITE_SPACES = (Discrete, MultiDiscrete, MultiBinary)


class FiniteRanges(NamedTuple):
    """The first value and the number of values of each scalar of a finite space."""

    starts: np.ndarray
    sizes: np.ndarray


def get_finite_ranges(space: Space[Any]) -> FiniteRanges:
    """Return the ranges of a Discrete, MultiDiscrete or MultiBinary space."""
    if isinstance(space, MultiBinary):
        count = math.prod(space.shape)
        return FiniteRanges(np.zeros(count, np.int64), np.full(count, 2))
    assert isinstance(space, Discrete | MultiDiscrete)
    sizes = space.n if isinstance(space, Discrete) else space.nvec
    return FiniteRanges(np.array(space.start, np.int64).ravel(), np.array(sizes, np.int64).ravel())


def get_subspace_keys(space: Tuple | Dict) -> Iterable[Any]:
    """Return the keys of a Dict or the indices of a Tuple."""
    return space.keys() if isinstance(space, Dict) else range(len(space))


def check_gymnasium_space(space: object) -> None:
    """Raise `UsageError` unless `space` is a Gymnasium space."""
    if not isinstance(space, Space):
        raise UsageError(
            f"The space {space} has the type {type(space).__module__}.{type(space).__name__}. "
            "Use the classes of gymnasium.spaces, which replace those of the old gym package."
        )


def is_supported_space(space: Space[Any]) -> bool:
    """Return whether every leaf of `space` can be an observation."""
    if isinstance(space, Tuple | Dict):
        return all(is_supported_space(space[key]) for key in get_subspace_keys(space))
    return isinstance(space, (Box, *FINITE_SPACES))


def iterate_leaf_spaces(space: Space[Any]) -> Iterator[Space[Any]]:
    """Yield the leaves of `space` depth first. Raise `UsageError` for an unsupported one."""
    if isinstance(space, Tuple | Dict):
        for key in get_subspace_keys(space):
            yield from iterate_leaf_spaces(space[key])
    elif is_supported_space(space):
        yield space
    else:
        raise UsageError(
            f"The observation space {space} is not supported. Use Discrete, MultiDiscrete, "
            "MultiBinary or Box, or a Tuple or Dict of those."
        )


def iterate_leaf_values(space: Space[Any], observations: Observations) -> Iterator[np.ndarray]:
    """Yield the arrays of `observations` in the order of `iterate_leaf_spaces`."""
    if isinstance(space, Tuple | Dict):
        for key in get_subspace_keys(space):
            yield from iterate_leaf_values(space[key], observations[key])
    else:
        yield np.asarray(observations)


def select_rows(observations: Observations, rows: np.ndarray) -> Observations:
    """Return `observations[rows]`, leaf by leaf."""
    if isinstance(observations, dict):
        return {key: select_rows(batch, rows) for key, batch in observations.items()}
    if isinstance(observations, tuple):
        return tuple(select_rows(batch, rows) for batch in observations)
    return observations[rows]


def stack_leaves(space: Space[Any], observations: list[Any]) -> Observations:
    """Stack single observations leaf by leaf. A Tuple becomes a dict keyed by index."""
    if space.shape is None:  # a Tuple or a Dict; this is faster than isinstance with those ABCs
        assert isinstance(space, Tuple | Dict)
        if isinstance(space, Tuple) and len(observations[0]) != len(space):
            raise ValueError(f"got {len(observations[0])} elements, expected {len(space)}")
        return _map_subspaces(
            space, lambda key: stack_leaves(space[key], [row[key] for row in observations])
        )
    if (shape := np.shape(observations[0])) != space.shape:
        raise ValueError(f"got shape {shape}, expected {space.shape}")
    return np.array(observations)


def convert_to_batch(
    space: Space[Any], observations: Observations, is_single: bool
) -> Observations:
    """Return `observations` as a batch of arrays, or raise `ValueError` if they are invalid.

    If `is_single`, the batch axis is added. The bounds of a Box are not enforced, and the keys that
    a Dict space does not have are ignored.
    """
    if space.shape is None:  # a Tuple or a Dict, as in `stack_leaves`
        assert isinstance(space, Tuple | Dict)
        if isinstance(space, Tuple) and len(observations) != len(space):
            raise ValueError(f"got {len(observations)} elements, expected {len(space)}")
        batches = _map_subspaces(
            space, lambda key: convert_to_batch(space[key], observations[key], is_single)
        )
        return batches if isinstance(space, Dict) else tuple(batches.values())

    array = np.asarray(observations)
    batch = array[None] if is_single else array
    if batch.ndim == 0 or len(batch) == 0 or batch.shape[1:] != space.shape:
        raise ValueError(f"got shape {array.shape}")
    if batch.dtype.kind not in "biuf":
        raise ValueError(f"got {batch.dtype.name} values")
    if isinstance(space, Box) and batch.dtype != space.dtype and space.low.dtype.kind == "f":
        with np.errstate(over="ignore"):  # an overflow gives inf, which the next check reports
            batch = batch.astype(space.dtype)
    if batch.dtype.kind == "f" and not np.isfinite(batch).all():
        raise ValueError("got a value that is NaN or infinite")
    if not isinstance(space, Box):
        return _convert_finite_batch(space, batch)
    converted = batch.astype(space.dtype, copy=False)
    if converted is not batch and (converted != batch).any():
        raise ValueError(f"got values that are not {space.dtype}")
    return converted


def _map_subspaces(space: Tuple | Dict, function: Callable[[Any], Any]) -> dict[Any, Any]:
    """Return `function(key)` for each key of `space`. A `ValueError` is prefixed with its key."""
    results = {}
    for key in get_subspace_keys(space):
        try:
            results[key] = function(key)
        except ValueError as error:
            raise ValueError(f"at [{key!r}], {error}") from error
    return results


def _convert_finite_batch(space: Space[Any], batch: np.ndarray) -> np.ndarray:
    integers = batch.astype(np.int64, copy=False)
    starts, sizes = get_finite_ranges(space)
    offsets = integers.reshape(len(integers), -1) - starts
    # As an unsigned integer a negative offset is huge, so one comparison checks both bounds.
    is_invalid = offsets.view(np.uint64) >= sizes.view(np.uint64)
    if batch.dtype.kind == "f":
        is_invalid |= (integers != batch).reshape(is_invalid.shape)
    if is_invalid.any():
        invalid_value = batch.reshape(is_invalid.shape)[is_invalid][0]
        raise ValueError(f"got {invalid_value}, which is not in the space")
    return integers
