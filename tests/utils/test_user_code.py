"""The digest of the user's code changes with its behavior, and with nothing else."""

import importlib
import sys
from pathlib import Path

import cloudpickle
import pytest

from dqn.utils.syntax_trees import describe_module_source
from dqn.utils.user_code import describe_user_code
from dqn.utils.user_modules import reread_modules

SCRIPT = """
import argparse
import time
from dataclasses import dataclass

import torch

import local_package.rewards

SCALE = 2
TABLE = {"bonus": 3}
LOG = []
options = argparse.Namespace(cost=4, seed=0, fee=16)
START = time.time()
reward = 17
PRICES = torch.tensor([18])

@dataclass
class Limits:
    high: int = 5

def compute_penalty(factor=6):
    return factor * 7

def get_fee(settings):
    return settings.fee + settings.seed

def unused_function():
    return 8

class Base:
    offset = 9

class Env(Base):
    '''A docstring.'''
    instance_count = 0

    def __init__(self):
        Env.instance_count += 1

    @property
    def limit(self):
        return Limits().high + 10

    def step(self):  # a comment
        LOG.append(options.cost + get_fee(options) + START)
        self.reward = reward * PRICES
        return SCALE * TABLE["bonus"] - compute_penalty() + local_package.rewards.REWARD

Env().step()
"""
MODULES = {
    "local_package/__init__.py": "",
    "local_package/rewards.py": "from .constants import BASE\nREWARD = BASE + 11\n",
    "local_package/constants.py": "BASE = 12\ndef load():\n    from lazy.deep import VALUE\n",
    "lazy/deep.py": "VALUE = 13\nif __name__ == '__main__':\n    print(14)\n",
    "unrelated.py": "VALUE = 15\n",
}


@pytest.fixture
def run_script(monkeypatch, tmp_path):
    """Return a function that edits the files, runs the script and returns its class."""
    monkeypatch.syspath_prepend(tmp_path)

    def unload_modules():
        for name in [name for name in sys.modules if name.startswith("local_package")]:
            del sys.modules[name]

    def edit_and_run(old="", new=""):
        for name, text in (MODULES | {"script.py": SCRIPT}).items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text.replace(old, new))
        unload_modules()
        importlib.invalidate_caches()
        namespace = {"__name__": "__main__"}
        exec(compile(Path("script.py").read_text(), tmp_path / "script.py", "exec"), namespace)
        return namespace["Env"]

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield edit_and_run
    unload_modules()


def compute_digest(cls):
    return describe_user_code([cls]).digest


def test_every_value_that_the_class_uses_changes_the_digest(run_script):
    edits = ["= 2", ": 3", "=4", "= 5", "=6", "* 7", "= 9", "+ 10", "+ 11", "= 12", "= 13"]
    edits += ["=16", "= 17", "[18"]
    digests = {compute_digest(run_script(old, f"{old}00")) for old in edits}
    assert len(digests | {compute_digest(run_script())}) == len(edits) + 1


def test_comments_unused_code_and_run_time_state_do_not_change_the_digest(run_script):
    edits = [
        ("a comment", "another comment"),
        ("A docstring.", "Another docstring."),
        ("\nSCALE = 2", "\n\n\nSCALE  =  2"),
        ("REWARD = BASE + 11", '"""Rewards."""\nREWARD = (BASE + 11)  # per step'),
        ("return 8", "return 800"),
        ("seed=0", "seed=100"),
        ("print(14)", "print(1400)"),
        ("= 15", "= 1500"),
        ("Env().step()", "Env().step(); Env().step()"),
    ]
    assert {compute_digest(run_script(*edit)) for edit in edits} == {compute_digest(run_script())}


def test_digest_describes_the_loaded_code_after_its_files_are_edited(run_script):
    cls = run_script()
    expected = compute_digest(cls)
    Path("script.py").write_text("")
    Path("local_package/constants.py").write_text("BASE = 0")
    assert compute_digest(cls) == expected
    assert compute_digest(cloudpickle.loads(cloudpickle.dumps(cls))) == expected
    with reread_modules():
        assert compute_digest(cls) != expected


@pytest.mark.parametrize(("old", "new"), [("BASE = 12", "BASE = 0"), ("import VALUE", "import X")])
def test_module_that_is_edited_after_its_import_matches_neither_version(run_script, old, new):
    edited_digest = compute_digest(run_script(old, new))
    cls = run_script()
    path = Path("local_package/constants.py")
    path.write_text(path.read_text().replace(old, new))
    with pytest.warns(UserWarning, match="constants.py has changed since it was imported"):
        assert compute_digest(cls) != edited_digest


def test_libraries_have_no_digest():
    import gymnasium as gym

    assert compute_digest(gym.wrappers.TimeLimit) is None


def test_digest_is_the_same_in_every_python_version():
    """The expected value was computed by Python 3.12 to 3.15."""
    source = b"import os\nfrom . import a\ndef f[T](x=1, *, y):\n    return f'{x!r:>{y}} \\'a\\''\n"
    assert describe_module_source(source).digest == "3285f88afeb30912"
