"""Property tests on randomly generated observation and action spaces."""

import json
import math

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten

import dqn
from dqn.core.spaces import Spaces
from dqn.storage.space_codec import decode_space, encode_space
from tests.helpers import ContextualBanditEnv, interrupt_training

INTEGER_DTYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
BOX_DTYPES = [*INTEGER_DTYPES, "bool", "float16", "float32", "float64"]
SHAPES = [(), (1,), (2,), (1, 2)]
DICT_KEYS = [["z", "a"], [5, (1, 2)]]


def generate_finite_space(generator):
    shape = SHAPES[generator.integers(1, 4)]
    dtype = np.dtype(generator.choice(INTEGER_DTYPES))
    start = generator.integers(-3 if dtype.kind == "i" else 0, 6, shape)
    match generator.integers(3):
        case 0:
            return Discrete(generator.integers(2, 5), start=start.flat[0], dtype=dtype)
        case 1:
            return MultiDiscrete(generator.integers(2, 4, shape), start=start, dtype=dtype)
    return MultiBinary(shape if generator.random() < 0.5 else shape[-1])


def generate_box(generator):
    shape = SHAPES[generator.integers(4)]
    dtype = np.dtype(generator.choice(BOX_DTYPES))
    is_signed, is_boolean = dtype.kind in "if", dtype.kind == "b"
    low = generator.integers(-2 if is_signed else 0, 1 if is_boolean else 2, shape)
    high = low + (1 if is_boolean else generator.integers(1, 4, shape))
    return Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)


def generate_nested_space(generator, is_finite, max_depth=2):
    if max_depth == 0 or generator.random() < 0.4:
        if is_finite or generator.random() < 0.5:
            return generate_finite_space(generator)
        return generate_box(generator)
    subspaces = [
        generate_nested_space(generator, is_finite, max_depth - 1)
        for _ in range(generator.integers(1, 3))
    ]
    keys = DICT_KEYS[generator.integers(2)]
    if generator.random() < 0.5:
        return Tuple(subspaces)
    return Dict(list(zip(keys, subspaces, strict=False)))


def generate_spaces(seed, is_finite):
    """Return an observation space, without a Box if `is_finite`, and an action space."""
    generator = np.random.default_rng(seed)
    return generate_nested_space(generator, is_finite), generate_finite_space(generator)


def list_leaves(space, value):
    """Return a (space, value) pair for each subspace that is not a Tuple or a Dict."""
    if isinstance(space, Tuple | Dict):
        keys = space.keys() if isinstance(space, Dict) else range(len(space))
        return [leaf for key in keys for leaf in list_leaves(space[key], value[key])]
    return [(space, value)]


def compute_reference_features(space, value):
    """Return the features of one leaf, using Gymnasium's `flatten`."""
    if isinstance(space, MultiBinary):
        return np.eye(2)[value.ravel()].ravel()
    if isinstance(space, MultiDiscrete):  # `flatten` fails on unsigned dtypes
        signed_space = MultiDiscrete(space.nvec, start=space.start.astype(int))
        return flatten(signed_space, value.astype(int))
    scale = space.high.ravel() if isinstance(space, Box) and space.dtype == np.uint8 else 1
    return flatten(space, value).astype(float) / scale


def list_dimension_sizes(space):
    if isinstance(space, MultiBinary):
        return [2] * math.prod(space.shape)
    return np.ravel(space.n if isinstance(space, Discrete) else space.nvec).tolist()


def test_random_spaces_are_encoded_losslessly():
    for seed in range(300):
        is_finite = seed % 2 == 1
        observation_space, action_space = generate_spaces(seed, is_finite)
        spaces = Spaces(observation_space, action_space)
        for space in (observation_space, action_space):
            assert decode_space(json.loads(json.dumps(encode_space(space)))) == space

        actions = spaces.decode_actions(np.arange(spaces.num_actions))
        assert all(action_space.contains(action) for action in actions)
        assert len(np.unique(actions, axis=0)) == spaces.num_actions

        observation_space.seed(seed)
        samples = [observation_space.sample() for _ in range(12)]
        batch = spaces.stack_observations(samples)
        leaves_by_sample = [list_leaves(observation_space, sample) for sample in samples]
        expected_features = [
            np.hstack([compute_reference_features(space, value) for space, value in leaves])
            for leaves in leaves_by_sample
        ]
        features = spaces.encode_features(spaces.split_observations(batch))
        assert np.allclose(features, expected_features, atol=1e-6)

        if is_finite:  # the mixed-radix digits of a state index are its observation
            leaf_spaces = [space for space, _ in leaves_by_sample[0]]
            sizes = [size for space in leaf_spaces for size in list_dimension_sizes(space)]
            assert spaces.num_states == math.prod(sizes)
            digits = np.transpose(np.unravel_index(spaces.states(batch), sizes))
            expected_digits = [
                np.hstack([np.ravel(value - getattr(space, "start", 0)) for space, value in leaves])
                for leaves in leaves_by_sample
            ]
            assert np.array_equal(digits, expected_digits)


@pytest.mark.parametrize("agent_name", ["q_learning", "dqn"])
@pytest.mark.parametrize("seed", range(1000, 1016))
def test_agent_learns_resumes_and_predicts_on_random_spaces(train, agent_name, seed):
    observation_space, action_space = generate_spaces(seed, is_finite=seed % 4 == 0)
    agent = {"name": agent_name, "epsilon": 1}
    if agent_name == "dqn":
        agent |= {
            "learning_starts": 80,
            "update_interval": 8,
            "learning_rate": 1e-2,
            "hidden_sizes": [64],
            "batch_size": 64,
        }

    def create_env():
        return ContextualBanditEnv(observation_space, action_space)

    overrides = {"total_steps": 1200, "num_envs": 8, "eval__interval": 1200, "log_interval": 1200}
    with interrupt_training(at_step=200):
        train(agent, create_env, run_dir="run", **overrides)
    assert dqn.train(env=create_env, resume="run").summary["eval_return"] == 1

    loaded_agent = dqn.load("run")
    assert loaded_agent.spaces.observation == observation_space
    assert loaded_agent.spaces.action == action_space
    for observation, correct_action in create_env().cases:
        action, _ = loaded_agent.predict(observation, deterministic=True)
        assert np.array_equal(action, correct_action)
        assert action_space.contains(action)
