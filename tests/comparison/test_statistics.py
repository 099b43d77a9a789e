"""The statistics over seeds, against manually computed values."""

import numpy as np
import pytest

from dqn.comparison.run_results import Curve
from dqn.comparison.statistics import (
    compute_censored_median,
    estimate_improvement_probability,
    estimate_iqm,
    estimate_mean,
    estimate_mean_curve,
)


def test_mean_and_iqm_match_computed_values():
    returns = np.array([100, 1, 2, 3, 4, 5, 10, -50.0])
    assert estimate_mean(returns).value == 75 / 8
    assert estimate_iqm(returns).value == 3.5
    assert estimate_iqm(np.array([0, 1, 2, 6, 100.0])).value == 3


def test_bootstrap_intervals_match_computed_values():
    # With two seeds, each extreme has probability 1/4.
    assert estimate_mean(np.array([0, 10.0])) == (5, 0, 10)
    # The sum of 8 fair binary draws is 0 with probability 0.4%, and at most 1 with 3.5%.
    assert estimate_mean(np.repeat([0, 1.0], 4)) == (0.5, 1 / 8, 7 / 8)
    # The outlier enters the middle four if it is drawn at least 3 times (6.7%); 4 times is 1.1%.
    assert estimate_iqm(np.array([0.0] * 7 + [8])) == (0, 0, 2)
    value, *bounds = estimate_iqm(np.array([3.0]))
    assert value == 3
    assert np.isnan(bounds).all()


def test_improvement_probability_matches_computed_values():
    # 1 exceeds one baseline return, 2 exceeds one and ties with one, and 5 exceeds all three.
    estimate = estimate_improvement_probability(np.array([1, 2, 5]), np.array([0, 2, 4]))
    assert estimate.value == pytest.approx(5.5 / 9)
    assert estimate_improvement_probability(np.array([3, 4]), np.array([1, 2])) == (1, 1, 1)
    assert estimate_improvement_probability(np.array([0, 2]), np.array([1, 1])) == (0.5, 0, 1)
    assert np.isnan(estimate_improvement_probability(np.array([3]), np.array([1, 2])).low)


def test_censored_median_counts_nan_as_infinite():
    assert compute_censored_median(np.array([1, np.nan, 5])) == 5
    assert np.isnan(compute_censored_median(np.array([1, np.nan])))


def test_mean_curve_covers_the_steps_that_all_seeds_share():
    curves = [
        Curve(np.array([10, 30, 50]), seconds=np.array([1, 3, 5]), values=np.array([0, 20, 40.0])),
        Curve(np.array([20, 40]), seconds=np.array([4, 8]), values=np.array([0, 0.0])),
    ]
    steps, seconds, mean = estimate_mean_curve(curves)
    assert steps.tolist() == [20, 30, 40]
    assert seconds.tolist() == [3, 4.5, 6]
    assert mean.value.tolist() == [5, 10, 15]
    assert (mean.low.tolist(), mean.high.tolist()) == ([0, 0, 0], [10, 20, 30])
    assert estimate_mean_curve(curves, extend_last=True).mean.value.tolist() == [5, 10, 15, 20]
