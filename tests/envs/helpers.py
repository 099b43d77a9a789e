"""Utilities for the tests of environments."""

import numpy as np


def step_envs(envs, actions):
    """Step a VectorEnv synchronously, and return the Step."""
    envs.step_async(np.array(actions))
    return envs.step_wait()
