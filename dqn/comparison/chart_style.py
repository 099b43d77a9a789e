"""The colors and axis rules that the figure and the HTML report share."""

from collections.abc import Collection, Sequence

import numpy as np

# The Okabe-Ito palette, which is colorblind-safe, and a gray.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")
MAX_CHARTED_GROUPS = len(COLORS)
MAX_LINEAR_AXIS_RATIO = 4


def needs_log_axis(curve_ends: Collection[float]) -> bool:
    """Return whether curves that end at these x values need a logarithmic x axis."""
    return bool(max(curve_ends) > MAX_LINEAR_AXIS_RATIO * min(curve_ends))


def compute_return_limits(
    mean_returns: Sequence[np.ndarray], optimal_return: float
) -> tuple[float, float] | None:
    """Return y limits that clip the lowest 2% of the returns, or None to use automatic limits.

    Clipping applies where an untrained agent's returns would take up most of the axis.
    `optimal_return` may be NaN.
    """
    if not mean_returns:
        return None
    returns = np.concatenate(mean_returns)
    low = float(np.quantile(returns, 0.02))
    high = float(np.fmax(returns.max(), optimal_return))
    if not 0 < high - low < low - returns.min():
        return None
    padding = 0.08 * (high - low)
    return low - padding, high + padding
