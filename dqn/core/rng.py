"""Seeds, and a random number generator for Numba kernels.

Passing a NumPy generator to a kernel costs more than one step of a tabular agent, so kernels use
SplitMix64 (Steele, Lea and Flood, 2014), whose state is a single integer in an array.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.random import SeedSequence


class RunSeeds(NamedTuple):
    """The independent seeds that are derived from a run's `seed` setting."""

    agent: SeedSequence
    envs: SeedSequence
    evaluation: SeedSequence
    global_generators: SeedSequence
    construction: SeedSequence  # for the global generators while environments are constructed


class AgentStream(IntEnum):
    """The index with which each of an agent's generators is derived from the agent's seed."""

    ACTION_SELECTION = 0
    PREDICT = 1
    WEIGHT_INITIALIZATION = 2
    BATCH_SAMPLING = 3
    NETWORK_NOISE = 4
    EXPLORATION_STRATEGY = 5
    GLOBAL_TORCH_GENERATOR = 6


def create_run_seeds(seed: int) -> RunSeeds:
    """Return the seeds of a run whose `seed` setting is `seed`."""
    return RunSeeds(*SeedSequence(seed).spawn(len(RunSeeds._fields)))


def derive_seed(seed: SeedSequence, index: int) -> SeedSequence:
    """Return the child `index` of `seed`. Unlike `SeedSequence.spawn`, this is a pure function."""
    return SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, int(index)))


def seed_global_generators(seed: SeedSequence) -> None:
    """Seed `random` and `numpy.random`, from which many environments draw."""
    python_seed, numpy_seed = seed.generate_state(2).tolist()
    random.seed(python_seed)
    np.random.seed(numpy_seed)  # noqa: NPY002


def get_global_generator_states() -> tuple[Any, Any]:
    """Return the states of `random` and `numpy.random`."""
    return random.getstate(), np.random.get_state(legacy=False)  # noqa: NPY002


def set_global_generator_states(states: tuple[Any, Any]) -> None:
    """Load the result of `get_global_generator_states`."""
    python_state, numpy_state = states
    random.setstate(python_state)
    np.random.set_state(numpy_state)  # noqa: NPY002


@contextmanager
def fork_global_generators(seed: SeedSequence) -> Iterator[None]:
    """Call `seed_global_generators`, and restore the previous states when the context exits."""
    states = get_global_generator_states()
    seed_global_generators(seed)
    try:
        yield
    finally:
        set_global_generator_states(states)


def create_rng_state(seed: SeedSequence) -> np.ndarray:
    """Return a SplitMix64 state, which `draw_uniform` advances in place."""
    return seed.generate_state(1, np.uint64)


@njit(cache=True, inline="always")
def draw_uniform(rng_state: np.ndarray) -> float:
    """Return a uniform random number in [0, 1)."""
    rng_state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = rng_state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return np.int64(bits >> np.uint64(11)) * 2.0**-53
