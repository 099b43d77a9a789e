"""Reading `config=FILE` in the forms that users write and editors save."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml

import dqn
from dqn.cli import main
from dqn.config.resolve import resolve_config
from dqn.config.yaml_io import format_yaml, read_yaml
from dqn.training.raw_config import load_raw_config
from tests.helpers import StepCounterEnv, have_equal_weights

CONFIG_TEXT = """\
agent:
  name: dqn
  learning_rate: 0.003
  double: true
env: cartpole
total_steps: 1000000
run_dir: mes essais/é
"""
EQUIVALENT_RAW_CONFIG = {
    "agent": {"name": "dqn", "learning_rate": 0.003, "double": True},
    "env": "cartpole",
    "total_steps": 10**6,
    "run_dir": "mes essais/é",
}


def resolve_config_file(content, **overrides):
    path = Path("ma config é.yaml")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    config, _ = resolve_config(load_raw_config({"config": str(path), **overrides}))
    return config


@pytest.mark.parametrize(
    "content",
    [
        CONFIG_TEXT,
        CONFIG_TEXT.replace("\n", "\r\n"),
        CONFIG_TEXT.replace("\n", "\r"),
        CONFIG_TEXT.encode("utf-8-sig"),
        CONFIG_TEXT.encode("utf-16"),
        CONFIG_TEXT.rstrip(),
        CONFIG_TEXT.replace("\n", " \t\n\n"),
        CONFIG_TEXT.replace("\n", "  # comment\n"),
        CONFIG_TEXT.replace("  ", "    "),
        "  " + CONFIG_TEXT.replace("\n", "\n  "),
        f"# comment\n---\n{CONFIG_TEXT}eval:\n  # episodes: 3\n...\n",
        CONFIG_TEXT.replace("1000000", "1e6").replace("0.003", "3e-3").replace("true", "True"),
        CONFIG_TEXT.replace("1000000", "1_000_000").replace("0.003", ".003").replace("true", "yes"),
        CONFIG_TEXT.replace("1000000", "1.0E+6").replace("cartpole", "'CartPole-v1'"),
        CONFIG_TEXT.replace(":\n  name:", ":").replace("  ", "agent."),
    ],
)
def test_formatting_and_encoding_do_not_change_config(content):
    expected, _ = resolve_config(EQUIVALENT_RAW_CONFIG)
    assert resolve_config_file(content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONFIG_TEXT.replace("  ", "\t"), "Line 2.*spaces, not tabs"),
        (CONFIG_TEXT.encode("cp1252"), "not UTF-8"),
        (CONFIG_TEXT + "env: taxi", "Line 8.*env is set twice"),
        (CONFIG_TEXT + "agent.double: false", "agent.double is set twice"),
        ("env: {name: taxi, kwargs.is_rainy: maybe}", "is_rainy must be true or false"),
        (CONFIG_TEXT.replace("  double", " double"), "Line 4"),
        (CONFIG_TEXT.replace("double", "dubble"), "Did you mean 'agent.double'"),
        (CONFIG_TEXT.replace("1000000", "1,000,000"), "total_steps must be a number"),
        (CONFIG_TEXT + "seed: 010", "seed must be a number"),
        ("seed=1\nagent=dqn", "KEY: VALUE"),
        ("", "KEY: VALUE"),
        ("config: other.yaml", "cannot be chained"),
        ("a: &a [1, 1]\nb: [*a, *a]", "an alias"),
        ("a: " + "[" * 100 + "]" * 100, "nested deeper"),
        (b"#" * (2**24 + 1), "larger than the limit"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_invalid_file_raises_usage_error(content, message):
    with pytest.raises(dqn.UsageError, match=message):
        resolve_config_file(content)


def test_mutated_file_gives_config_or_usage_error():
    rng = np.random.default_rng(0)
    valid_text = (
        "agent: {name: sarsa, gamma: 0.5}\nenv:\n  name: bias\n  kwargs: {}\neval: {episodes: 3}"
    )
    tokens = [*" \n\t:-[]{}#&*!|>'\"%@,.?1~\0é", ": ", "- ", "!!int ", "null", "1: "]
    valid_count = 0
    for _ in range(1000):
        characters = list(valid_text)
        for index in rng.integers(len(characters), size=rng.integers(1, 3)):
            token = rng.choice(tokens)
            is_insertion = rng.integers(2)
            characters[index] = token + characters[index] if is_insertion else token
        try:
            valid_count += resolve_config_file("".join(characters)).agent_name == "sarsa"
        except dqn.UsageError:
            continue
    assert valid_count > 20


def test_overrides_take_precedence_over_file():
    config = resolve_config_file(CONFIG_TEXT, total_episodes=5000, **{"agent.double": False})
    assert (config.agent.double, config.agent.learning_rate) == (False, 0.003)
    assert (config.run.total_steps, config.run.total_episodes) == (None, 5000)


def test_command_reads_config_and_map_from_non_ascii_paths():
    Path("mon plan é.txt").write_text("S.G")
    Path("à moi.yml").write_text("agent: sarsa\nenv: {name: grid, map: mon plan é.txt}", "utf-8")
    overrides = ["total_steps=1_000", "pictures=False", "run_dir=2027-01-04"]
    assert main(["train", "config=à moi.yml", *overrides]) == 0
    assert dqn.train(resume="2027-01-04", total_steps=2e3).summary["exact_return"] > 0.9


@pytest.mark.parametrize(("agent", "env"), [("sarsa", "maze"), ("dqn", "taxi")])
def test_saved_config_reproduces_run_in_new_directory(train, agent, env):
    first = train(agent, env, run_dir="a", total_steps=5500, log_interval=10**4)
    second = dqn.train(config="a/config.yaml")
    assert second.dir != first.dir
    assert have_equal_weights(second.agent, first.agent)
    with pytest.raises(dqn.UsageError, match="cannot override it"):
        dqn.train("rainbow", config="a/config.yaml")


def test_strings_that_resemble_other_types_round_trip():
    strings = ["1e6", "1_0", "no", "None", "", "010", "1:30", "2027-01-04", "${a}", ".5"]
    values = {"strings": strings}
    path = Path("a.yaml")
    path.write_text(format_yaml(values))
    assert read_yaml(path) == values
    assert yaml.safe_load(path.read_text()) == values


@pytest.mark.filterwarnings("ignore:.*share an object")
def test_kwargs_preserve_tuples_and_non_string_keys(train, monkeypatch):
    kwargs = {"goal": (3, 3), "rewards": {(0, 1): [2], 7: "a"}}
    received_kwargs = []

    def create_env(**arguments):
        received_kwargs.append(arguments)
        return StepCounterEnv(3)

    spec = gym.envs.registration.EnvSpec("Kwargs-v0", create_env)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    train("random", spec.id, env__kwargs=kwargs, total_steps=5, num_envs=1, run_dir="a")
    received_kwargs.clear()
    dqn.evaluate("a")
    dqn.train(resume="a", total_steps=9)
    dqn.train(config="a/config.yaml")
    assert received_kwargs
    assert all(arguments == kwargs for arguments in received_kwargs)
    with pytest.raises(dqn.UsageError, match=r"must be numbers.*not set"):
        train("random", spec.id, env__kwargs={"goals": {1}})
