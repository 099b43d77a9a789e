"""Mapping Box observations to the rows of a table."""

import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple

from dqn.core.spaces import Spaces
from tabular.binning import create_binned_discretizer
from tabular.settings import TDSettings


def test_state_indices_follow_bins_and_bin_ranges():
    spaces = Spaces(Tuple([Discrete(2, start=7), Box(-np.inf, np.inf, (2,))]), Discrete(2))
    settings = TDSettings(bins=(4, 3), bin_ranges=((0, 8), (-3, 3)))
    discretizer = create_binned_discretizer(spaces, settings)
    discrete_values = np.array([7, 7, 7, 8, 8])
    box_values = np.array([[0, -3], [1.9, -0.9], [2, 1.1], [99, 99], [-99, 0]])
    assert discretizer.num_states == 24
    assert discretizer.compute_states([discrete_values, box_values]).tolist() == [0, 1, 5, 23, 13]


def test_integer_box_has_one_bin_per_value():
    spaces = Spaces(Box(-5, 20, (1,), np.int64), Discrete(2))
    discretizer = create_binned_discretizer(spaces, TDSettings())
    assert discretizer.compute_states([np.arange(-5, 21)[:, None]]).tolist() == list(range(26))
