"""Refusing a config that is small as written and huge or deeply nested once expanded."""

import tracemalloc
from functools import reduce
from pathlib import Path

import pytest

import dqn
from dqn.cli import main
from dqn.config import size_limits, yaml_io
from dqn.config.merge import nest_keys
from dqn.config.parse import parse_config
from dqn.config.size_limits import MAX_NESTING_DEPTH

LONG_STRING = "x" * 900_000
MAX_PEAK_BYTES = 50 * 2**20


def nest_value(wrap, depth):
    return reduce(lambda value, _: wrap(value), range(depth), 1)


def create_cycle():
    cycle = []
    cycle.append(cycle)
    return cycle


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (f"env.kwargs: {{a: &a {LONG_STRING}, b: [{'*a,' * 10_000}]}}", "characters"),
        (f"? {LONG_STRING}\n: {{{', '.join(f'k{i}: 1' for i in range(3000))}}}", "characters"),
        (f"? env.kwargs{'.a' * 5000}\n: 1", "nested deeper"),
        (f"env:\n  ? kwargs{'.a' * 5000}\n  : 1", "nested deeper"),
        (f"env.kwargs{'.a' * 60}: {'[' * 60}{']' * 60}", "nested deeper"),
        (f"seed: [&a {'x' * 1000}, {'*a,' * 1000}]", "seed must be a number"),
        ("a: &a {x: 1}\nb: {!!merge m: [*a, *a]}", "an alias"),
    ],
    ids=["aliases", "prefix", "dots", "dots in section", "dots and lists", "long value", "merge"],
)
def test_expanding_file_is_refused_in_little_memory(content, expected_message):
    Path("config.yaml").write_text(content)
    tracemalloc.start()
    try:
        with pytest.raises(dqn.UsageError, match=expected_message) as error:
            dqn.train(config="config.yaml")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < MAX_PEAK_BYTES
    assert len(str(error.value)) < 300


@pytest.mark.parametrize(
    "argument",
    [f"env.kwargs{'.a' * 5000}=1", f"seed={'[' * 5000}{']' * 5000}", f"seed={'{a:' * 5000}"],
    ids=["dots", "lists", "dicts"],
)
def test_deeply_nested_argument_is_refused(capsys, argument):
    assert main(["train", argument]) == 2
    assert "nested deeper" in capsys.readouterr().err


@pytest.mark.parametrize(
    "value",
    [nest_value(lambda item: {"a": item}, 5000), nest_value(lambda item: (item,), 5000)],
    ids=["dicts", "tuples"],
)
def test_deeply_nested_python_value_is_refused(value):
    with pytest.raises(dqn.UsageError, match=r"nested deeper.*env\.kwargs"):
        dqn.train(env={"name": "taxi", "kwargs": {"a": value}})
    with pytest.raises(dqn.UsageError, match="nested deeper"):  # as in a saved run's metadata
        parse_config({"env": {"kwargs": value}})


def test_cyclic_value_is_refused():
    with pytest.raises(dqn.UsageError, match="nested deeper"):
        dqn.sweep({"agent.hidden_sizes": [create_cycle()]})


def test_value_that_exceeds_the_limit_only_when_saved_is_refused():
    tuples = nest_value(lambda item: (item,), MAX_NESTING_DEPTH - 10)
    with pytest.raises(dqn.UsageError, match="nested deeper"):
        dqn.train({"name": type("Agent", (dqn.DQN,), {}), "kwargs": {"a": tuples}}, "cliff")


def test_value_count_is_limited(monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_VALUE_COUNT", 1000)
    monkeypatch.setattr(yaml_io, "MAX_VALUE_COUNT", 1000)
    with pytest.raises(dqn.UsageError, match="1,000 values"):
        nest_keys({"seed": nest_value(lambda item: [item, item], 60)})
    Path("config.yaml").write_text(f"seed: [{'1,' * 1000}]")
    with pytest.raises(dqn.UsageError, match=r"Line 1.*1,000 values"):
        dqn.train(config="config.yaml")
