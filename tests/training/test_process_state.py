"""`dqn.train` leaves the caller's process unchanged, and imports only what the run needs."""

import logging
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

LAZY_IMPORT_PROGRAM = """
import sys, dqn
assert not {"numpy", "hydra", "gymnasium"} & sys.modules.keys()
run = dqn.train("q_learning", "taxi", total_steps=1000)
dqn.evaluate(run.dir), dqn.load(run.dir).predict(3)
assert "torch" not in sys.modules
"""
# This needs a new process, since a change that only the first call makes would otherwise be missed.
INTERPRETER_STATE_PROGRAM = """
import gc, sys
import gymnasium as gym
import dqn

def get_gc_state():
    return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), list(gc.callbacks)

def assert_state_is_unchanged(log_step=None):
    assert get_gc_state() == gc_state
    assert sys.path == import_paths
    assert gym.registry is registry and registry == env_specs
    assert all(sys.modules.get(name) is module for name, module in modules.items())
    assert all(module is not None for module in sys.modules.values())

gc_state, import_paths, modules = get_gc_state(), list(sys.path), dict(sys.modules)
registry, env_specs = gym.registry, dict(gym.registry)
for env in ("taxi", "maze", "cartpole"):
    dqn.train("q_learning", env, total_steps=64, pictures=False, callback=assert_state_is_unchanged)
    assert_state_is_unchanged()

# Numba records once, at its first use, whether it could import SciPy's BLAS.
from numba.np import arraymath
from importlib.util import find_spec
assert arraymath._HAVE_BLAS == (find_spec("scipy") is not None)
"""


def test_train_preserves_generators_logging_working_directory_and_threads(train):
    def get_process_state():
        return {
            "python_rng": random.getstate(),
            "numpy_rng": np.random.get_state()[1].tolist(),  # noqa: NPY002
            "torch_rng": torch.get_rng_state().tolist(),
            "log_level": logging.root.level,
            "log_handlers": list(logging.root.handlers),
            "working_directory": Path.cwd(),
            "torch_threads": torch.get_num_threads(),
        }

    expected = get_process_state()
    train("dqn", "cartpole", total_steps=2000)
    assert get_process_state() == expected


def test_train_preserves_modules_garbage_collector_and_gymnasium_registry():
    subprocess.run([sys.executable, "-c", INTERPRETER_STATE_PROGRAM], check=True)


def test_import_is_lazy_and_tabular_run_never_imports_torch():
    subprocess.run([sys.executable, "-c", LAZY_IMPORT_PROGRAM], check=True)
