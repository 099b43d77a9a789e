"""Estimates over seeds with bootstrap confidence intervals (Agarwal et al., 2021)."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import stats

from dqn.comparison.run_results import Curve

CONFIDENCE_LEVEL = 0.95
RESAMPLE_COUNT = 2000
CURVE_RESAMPLE_COUNT = 500
MAX_CURVE_POINTS = 100


class Estimate[T: (float, np.ndarray)](NamedTuple):
    """A statistic and its percentile bootstrap interval, which is NaN for a single seed."""

    value: T
    low: T
    high: T


class MeanCurve(NamedTuple):
    """The mean of a metric over seeds. Each array has one entry per element of `steps`."""

    steps: np.ndarray
    seconds: np.ndarray  # the median training time until that step
    mean: Estimate[np.ndarray]


def estimate_mean(returns: np.ndarray) -> Estimate[float]:
    """Return the mean of `returns`, which has one entry per seed."""
    return _bootstrap_scalar(np.mean, returns)


def estimate_iqm(returns: np.ndarray) -> Estimate[float]:
    """Return the interquartile mean, without the `len(returns) // 4` lowest and highest returns."""
    return _bootstrap_scalar(_compute_iqm, returns)


def estimate_improvement_probability(
    returns: np.ndarray, baseline_returns: np.ndarray
) -> Estimate[float]:
    """Return the probability that one of `returns` exceeds one of `baseline_returns`.

    A tie counts as one half.
    """
    ranks = stats.rankdata(np.concatenate([returns, baseline_returns]), "dense").tolist()
    return _estimate_improvement_from_ranks(
        tuple(sorted(ranks[: len(returns)])), tuple(sorted(ranks[len(returns) :]))
    )


def compute_censored_median(times: np.ndarray) -> float:
    """Return the median of `times`. In the argument and in the result, NaN means never reached.

    Dropping the seeds that never succeed would favor an agent that often fails.
    """
    median = np.median(np.where(np.isnan(times), np.inf, times))
    return float(median) if np.isfinite(median) else np.nan


def estimate_mean_curve(curves: Sequence[Curve], extend_last: bool = False) -> MeanCurve | None:
    """Return the mean of `curves` over the steps that all of them cover, or None if there are none.

    With `extend_last`, a curve that ends early keeps its last value until the longest one ends.
    """
    first_step = max(curve.steps[0] for curve in curves)
    last_steps = [curve.steps[-1] for curve in curves]
    last_step = max(last_steps) if extend_last else min(last_steps)
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    steps = steps[(steps >= first_step) & (steps <= last_step)]
    if len(steps) == 0:
        return None
    sampled_indices = np.linspace(0, len(steps) - 1, MAX_CURVE_POINTS).round().astype(int)
    steps = steps[np.unique(sampled_indices)]

    seconds = np.array([np.interp(steps, curve.steps, curve.seconds) for curve in curves])
    values = np.array([np.interp(steps, curve.steps, curve.values) for curve in curves])
    mean = _compute_bootstrap_estimate(np.mean, [values.T], CURVE_RESAMPLE_COUNT)
    return MeanCurve(steps, np.median(seconds, axis=0), mean)


@lru_cache(maxsize=4096)  # a few seeds have only a few distinct rankings
def _estimate_improvement_from_ranks(
    ranks: tuple[int, ...], baseline_ranks: tuple[int, ...]
) -> Estimate[float]:
    return _bootstrap_scalar(_compute_normalized_u, np.array(ranks), np.array(baseline_ranks))


def _compute_iqm(sample: np.ndarray, axis: int) -> np.ndarray:
    return stats.trim_mean(sample, 0.25, axis=axis)


def _compute_normalized_u(sample: np.ndarray, baseline: np.ndarray, axis: int) -> np.ndarray:
    """Return the Mann-Whitney U statistic of `sample`, divided by the number of pairs."""
    sample_size, baseline_size = sample.shape[axis], baseline.shape[axis]
    ranks = stats.rankdata(np.concatenate([sample, baseline], axis=axis), axis=axis)
    rank_sum = ranks.take(np.arange(sample_size), axis=axis).sum(axis=axis)
    return (rank_sum - sample_size * (sample_size + 1) / 2) / (sample_size * baseline_size)


def _bootstrap_scalar(
    statistic: Callable[..., np.ndarray], *samples: np.ndarray
) -> Estimate[float]:
    value, low, high = _compute_bootstrap_estimate(statistic, samples, RESAMPLE_COUNT)
    return Estimate(float(value), float(low), float(high))


def _compute_bootstrap_estimate(
    statistic: Callable[..., np.ndarray], samples: Sequence[np.ndarray], resample_count: int
) -> Estimate[np.ndarray]:
    """Return `statistic` of `samples` [..., seed] with its confidence interval."""
    # Sorting makes the interval independent of the order in which the runs were found.
    sorted_samples = [np.sort(sample) for sample in samples]
    value = statistic(*sorted_samples, axis=-1)
    if min(sample.shape[-1] for sample in samples) < 2:
        unknown_bound = np.full_like(value, np.nan)
        return Estimate(value, unknown_bound, unknown_bound)
    interval = stats.bootstrap(
        sorted_samples,
        statistic,
        n_resamples=resample_count,
        vectorized=True,
        axis=-1,
        confidence_level=CONFIDENCE_LEVEL,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(value, interval.low, interval.high)
