"""Simple values are parsed without Hydra, so that most commands never import it."""

import subprocess
import sys

import pytest

from dqn.cli.hydra_grammar import parse_hydra_value
from dqn.cli.overrides import parse_overrides


@pytest.mark.parametrize(
    "text",
    ["0", "7", "007", "true", "false", "null", "inf", "nan", "info", "e3", "x_1", "True", "1_000"],
)
def test_simple_values_are_parsed_as_hydra_parses_them(text):
    assert repr(parse_overrides([f"key={text}"])["key"]) == repr(parse_hydra_value("key", text))


def test_tabular_command_imports_no_unneeded_library():
    program = """
import contextlib, sys
from dqn.cli import run

with contextlib.suppress(SystemExit):
    run()
print([name for name in ("hydra", "scipy.linalg", "torch", "absl") if name in sys.modules])
print("tabular.td" in sys.modules)
"""
    arguments = ["train", "agent=q_learning", "env=taxi", "total_steps=9000", "progress=false"]
    command = [sys.executable, "-c", program, *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.stdout.split() == ["[]", "True"], process.stderr
