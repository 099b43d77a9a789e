"""The modules that a command imports, and the process-wide state that it changes."""

import gc
import subprocess
import sys

import pytest

from dqn.cli import main

RUN_ENTRY_POINT = """
import contextlib, sys
from dqn.cli import run

with contextlib.suppress(SystemExit):
    run()
"""
SHORT_TABULAR_RUN = "train agent=q_learning total_steps=1000 pictures=false progress=false"


def run_entry_point(arguments, final_code):
    """Run `dqn arguments` and `final_code` in a new process. Return the last line of stdout."""
    command = [sys.executable, "-c", RUN_ENTRY_POINT + final_code, *arguments.split()]
    process = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return process.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    "arguments",
    ["train --help", "train agent=dqm", "train env=pong agent.learning_rat=1", "compare --help"],
)
def test_help_and_usage_errors_import_no_numerical_library(arguments):
    module_names = run_entry_point(arguments, "print(*sys.modules)").split()
    assert "dqn.cli" in module_names
    assert not {"numpy", "numba", "torch"} & set(module_names)


def test_tabular_command_skips_blas_import_but_kernels_can_still_use_blas():
    final_code = """
import numba, numpy

assert "tabular.td" in sys.modules
assert "scipy.linalg" not in sys.modules and "torch" not in sys.modules
print(numba.njit(lambda vector: numpy.dot(vector, vector))(numpy.ones(3)))
"""
    assert run_entry_point(SHORT_TABULAR_RUN, final_code) == "3.0"


def test_main_leaves_garbage_collector_and_import_hooks_unchanged():
    def get_gc_state():
        return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()

    gc_state = get_gc_state()
    assert main([*SHORT_TABULAR_RUN.split(), "run_dir=run"]) == 0
    assert main(["compare", "run"]) == 0
    assert get_gc_state() == gc_state
    assert not [finder for finder in sys.meta_path if finder.__module__.startswith("dqn.")]
