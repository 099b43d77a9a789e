"""Dividing Box observations into bins, so that they can index a table."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from dqn.core.discretizer import Discretizer
from dqn.core.images import MAX_FINITE_BOUND
from dqn.core.space_utils import get_finite_ranges
from dqn.core.spaces import Spaces
from dqn.utils.errors import UsageError
from tabular.settings import TDSettings

DEFAULT_BIN_COUNT = 10


class _Bins(NamedTuple):
    """The bins of a space. Each field has one entry per dimension."""

    lows: np.ndarray
    highs: np.ndarray
    counts: np.ndarray  # float64, since the range of an integer Box can overflow int64
    is_box: np.ndarray


def create_binned_discretizer(spaces: Spaces, settings: TDSettings) -> Discretizer:
    """Return a discretizer with equal-width bins for every dimension that belongs to a Box."""
    if spaces.observation_kind == "image":
        raise UsageError(
            "A Q-table needs a small observation space, but this environment returns images: "
            f"{spaces.observation}. Use a network: agent=dqn or agent=fast_dqn."
        )
    leaf_bins = [_create_default_bins(leaf) for leaf in spaces.leaf_spaces]
    lows, highs, counts, is_box = map(np.concatenate, zip(*leaf_bins, strict=True))
    box_dimension_count = int(is_box.sum())
    for name, entries in (("bins", settings.bins), ("bin_ranges", settings.bin_ranges)):
        if entries is not None and len(entries) not in (1, box_dimension_count):
            raise UsageError(
                f"agent.{name} needs 1 or {box_dimension_count} entries, not {len(entries)}."
            )

    if settings.bin_ranges:
        lows[is_box], highs[is_box] = np.array(settings.bin_ranges).T
        counts[is_box] = np.minimum(counts[is_box], DEFAULT_BIN_COUNT)
    if settings.bins:
        counts[is_box] = settings.bins
    unbounded_dimensions = np.flatnonzero(np.maximum(-lows, highs) > MAX_FINITE_BOUND)
    if len(unbounded_dimensions):
        raise UsageError(
            f"Dimension {unbounded_dimensions[0]} of the observation is unbounded, so it cannot be "
            f"binned. Set agent.bin_ranges=[[LOW,HIGH],...] for all {box_dimension_count} "
            "dimensions, or use agent=dqn."
        )
    widths = np.where(highs > lows, highs - lows, 1)
    return Discretizer(lows, bins_per_unit=counts / widths, bin_counts=counts)


def _create_default_bins(leaf: Space[Any]) -> _Bins:
    """Return `DEFAULT_BIN_COUNT` bins for a float Box, and one bin per value for other spaces."""
    if not isinstance(leaf, Box):
        starts, sizes = get_finite_ranges(leaf)
        is_box = np.zeros(len(sizes), bool)
        return _Bins(starts - 0.5, starts + sizes - 0.5, sizes.astype(float), is_box)
    lows = leaf.low.ravel().astype(float)
    highs = leaf.high.ravel().astype(float)
    is_box = np.ones(len(lows), bool)
    if leaf.low.dtype.kind == "f":
        return _Bins(lows, highs, np.full(len(lows), float(DEFAULT_BIN_COUNT)), is_box)
    return _Bins(lows - 0.5, highs + 0.5, highs - lows + 1, is_box)
