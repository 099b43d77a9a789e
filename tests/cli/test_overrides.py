"""Parsing KEY=VALUE arguments."""

import pytest

from dqn.cli.overrides import parse_overrides, parse_sweep_overrides
from dqn.utils.errors import UsageError


def test_sweep_arguments_split_into_fixed_values_and_grid():
    arguments = "seed=range(2) a=[1,2],[3] env.game=pong,007 b=1e3 run_dir=x,y c='a,b',null"
    fixed_values, grid = parse_sweep_overrides(arguments.split())
    assert fixed_values == {"b": 1000, "run_dir": "x,y"}
    assert {key: list(values) for key, values in grid.items()} == {
        "seed": [0, 1],
        "a": [[1, 2], [3]],
        "env.game": ["pong", "007"],
        "c": ["a,b", None],
    }


@pytest.mark.parametrize(
    ("text", "expected_values"),
    [
        ("choice(pong,breakout)", ["pong", "breakout"]),
        ("choice(pong)", ["pong"]),
        ("choice( 007, é ,null)", ["007", "é", None]),
        ("choice('a,b',\"null\")", ["a,b", "null"]),
        ("'a,b',it's", ["a,b", "it's"]),
        ("sort(pong,breakout)", ["breakout", "pong"]),
    ],
)
def test_string_key_takes_hydra_sweep_syntax(text, expected_values):
    _, grid = parse_sweep_overrides([f"env.game={text}"])
    assert list(grid["env.game"]) == expected_values


def test_choice_outside_a_sweep_is_rejected():
    with pytest.raises(UsageError, match="add -m"):
        parse_overrides(["env.game=choice(pong,breakout)"])
