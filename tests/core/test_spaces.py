"""The encoding and validation of observations and actions."""

import itertools

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

from dqn import UsageError
from dqn.core.spaces import Spaces


def test_each_finite_observation_has_distinct_state_index():
    space = Tuple([Discrete(3, start=-1), MultiDiscrete([2, 2], start=[5, 0]), MultiBinary(1)])
    rows = np.array(list(itertools.product([-1, 0, 1], [5, 6], [0, 1], [0, 1])))
    spaces = Spaces(space, Discrete(2))
    assert (spaces.observation_kind, spaces.num_states) == ("discrete", 24)
    assert spaces.states((rows[:, 0], rows[:, 1:3], rows[:, 3:])).tolist() == list(range(24))


def test_features_match_worked_example():
    space = Dict(a=Discrete(3, start=5), b=Box(-9, 9, (2,)), c=Box(0, 255, (1,), np.uint8))
    spaces = Spaces(space, Discrete(2))
    batch = spaces.validate_observations({"a": 6, "b": [-2.5, 4], "c": [51]}, is_single=True)
    assert (spaces.observation_kind, spaces.num_features) == ("vector", 6)
    features = spaces.encode_features(spaces.split_observations(batch))
    assert features[0] == pytest.approx([0, 1, 0, -2.5, 4, 0.2])


def test_action_indices_decode_to_elements_of_action_space():
    discrete = Spaces(Discrete(1), Discrete(3, start=5))
    assert discrete.decode_actions(np.arange(3)).tolist() == [5, 6, 7]
    multi_discrete = Spaces(Discrete(1), MultiDiscrete([2, 2], start=[0, 7]))
    assert multi_discrete.decode_actions(np.arange(4)).tolist() == [[0, 7], [0, 8], [1, 7], [1, 8]]


@pytest.mark.parametrize(
    ("shape", "corner_index"),
    [((3, 40, 50), (0, 39, 49)), ((40, 50, 3), (39, 49, 0)), ((40, 50), (39, 49))],
)
def test_images_are_encoded_channels_first(shape, corner_index):
    batch = np.zeros((1, *shape), np.uint8)
    batch[(0, *corner_index)] = 9
    [images] = Spaces(Box(0, 255, shape, np.uint8), Discrete(2)).encode_images([batch])
    assert images[0, 0, 39, 49] == 9


@pytest.mark.parametrize("batch", [[4], [8], [5.5], [[5]], 5, ["5"], [np.nan], []])
def test_observations_outside_space_are_rejected(batch):
    with pytest.raises(UsageError, match="Expected a batch"):
        Spaces(Discrete(3, start=5), Discrete(2)).validate_observations(batch)


def test_scaled_pixels_are_rejected_instead_of_rounded_to_zero():
    spaces = Spaces(Box(0, 255, (40, 40), np.uint8), Discrete(2))
    with pytest.raises(UsageError, match="not uint8"):
        spaces.validate_observations(np.full((1, 40, 40), 0.5))


def test_unsupported_spaces_raise_usage_error():
    with pytest.raises(UsageError, match="Text"):
        Spaces(Tuple([Text(3)]), Discrete(2))
    with pytest.raises(UsageError, match="limit"):
        Spaces(Discrete(2), MultiBinary(80))
