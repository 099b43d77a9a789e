"""Refusing values that have no effect, in single runs, config files and sweeps."""

import pickle
import re
from pathlib import Path

import pytest
from torch import nn

import dqn
from dqn.config.identity import compute_run_id
from dqn.config.resolve import resolve_config
from dqn.config.yaml_io import format_yaml, read_yaml
from dqn.sweeps.planning import plan_sweep
from dqn.training.raw_config import load_raw_config
from tests.helpers import REPOSITORY_ROOT, CorridorEnv, StepCounterEnv

SWEEP_DIRECTORY = Path("runs")


def resolve(**overrides):
    config, env_spec = resolve_config(load_raw_config({"env": "cartpole", **overrides}))
    env_spec.close()
    return config


def plan_configs(grid, **fixed_values):
    """Return the configs of a sweep's runs, after checking that its workers resolve the same."""
    runs, errors = plan_sweep(grid, {"env": "cliff", **fixed_values}, SWEEP_DIRECTORY)
    assert not errors
    for run in runs:
        assert resolve_config(pickle.loads(run.job.payload)[0])[0] == run.config
    return [run.config for run in runs]


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        (
            {"agent.num_atoms": 11},
            "agent.num_atoms=11 has no effect. It needs agent.head=c51, and this run has "
            "agent.head=scalar.",
        ),
        ({"agent.v_min": 0}, "It needs agent.head=c51"),
        ({"agent.anneal_importance": False}, "It needs agent.prioritized=true"),
        ({"agent.convolutions": [[16, 3, 1]]}, "=[[16,3,1]] has no effect. It needs images"),
        ({"agent.kwargs.units": 3}, "agent.kwargs.units=3 has no effect. It needs a custom agent"),
        ({"agent": "sarsa", "env": "cliff", "agent.exploration_fraction": 0.3}, "both are 0.1"),
        ({"agent.epsilon": 0.1, "agent.exploration_steps": 9}, "It needs agent.epsilon=null"),
        ({"agent.terminal_on_life_loss": True}, "It needs an Atari game"),
        ({"agent.spare_cores": 1}, "It needs large images"),
        ({"agent.cuda_graphs": True}, "It needs device=cuda"),
        ({"agent": "random", "device": "cuda"}, "It needs a network"),
        ({"env.reference_gamma": 0.5}, "It needs a known model"),
        ({"env": "frozenlake", "env.workers": 2}, "It needs an environment without a known model"),
        ({"env": CorridorEnv, "env.workers": 2, "num_envs": 1}, "It needs num_envs above 1"),
        ({"env": "maze", "env.exits": {"G": 2, "a": 2}}, "env.exits.a=2 has no effect"),
        ({"env": "grid", "env.map": "a.txt", "env.layout": ["SG"]}, "It needs env.layout=null"),
    ],
)
def test_unused_value_is_refused_with_its_requirement(overrides, expected_message):
    with pytest.raises(dqn.UsageError, match=re.escape(expected_message)):
        resolve(**overrides)


def test_restated_and_disabling_values_are_accepted():
    restated = {"agent.num_atoms": 51, "agent.kappa": 1, "agent.torso": "auto", "pictures": True}
    assert resolve(**restated) == resolve()
    assert resolve(agent={"name": "c51", "head": "scalar", "num_atoms": 21}).agent.num_atoms == 21
    config = resolve(agent={"name": "pqn", "conv_layer_norm": False}, pictures=False)
    assert not config.agent.conv_layer_norm


@pytest.mark.parametrize(
    "component", [{"name": type("Agent", (dqn.DQN,), {})}, {"torso": nn.Identity}], ids=str
)
def test_custom_class_may_read_every_agent_setting(component):
    values = {"num_atoms": 11, "spectral_norm": True, "kwargs": {"units": 3}}
    assert resolve(agent=component | values).agent.num_atoms == 11
    with pytest.raises(dqn.UsageError, match="reference_gamma"):
        resolve(agent=component, **{"env.reference_gamma": 0.5})


def test_refused_run_closes_its_environment():
    closed_envs = []

    class ClosingEnv(StepCounterEnv):
        def close(self):
            closed_envs.append(self)

    with pytest.raises(dqn.UsageError, match="num_atoms"):
        resolve(env=ClosingEnv, num_envs=1, **{"agent.num_atoms": 11})
    assert len(closed_envs) == 1


def test_unused_value_is_an_error_in_a_written_file_and_a_warning_in_a_saved_one():
    Path("mine.yaml").write_text("agent.num_atoms: 11")
    with pytest.raises(dqn.UsageError, match="num_atoms=11"):
        resolve(config="mine.yaml")

    saved_config, _ = resolve_config({"env": "cartpole", "agent.num_atoms": 11}, allow_unused=True)
    Path("config.yaml").write_text(format_yaml(saved_config.to_dict()))
    with pytest.warns(UserWarning, match="num_atoms=11 has no effect"):
        assert resolve(config="config.yaml") == saved_config
    with pytest.raises(dqn.UsageError, match="num_atoms=12"):
        resolve(config="config.yaml", **{"agent.num_atoms": 12})


@pytest.mark.filterwarnings("error:.*has no effect")
@pytest.mark.parametrize("name", ["iqn", "pqn", "rainbow", "sarsa_lambda", "value_iteration"])
def test_released_config_file_resolves_to_its_values(name):
    path = REPOSITORY_ROOT / "tests" / "saved" / "format1" / name / "config.yaml"
    config, _ = resolve_config(load_raw_config({"config": path}))
    assert config.agent.gamma == read_yaml(path)["agent"]["gamma"]


def test_sweep_merges_runs_that_differ_only_in_an_unused_key():
    configs = plan_configs({"agent.head": ["scalar", "c51"], "agent.num_atoms": [11, 21]})
    values = [(config.agent.head, config.agent.num_atoms) for config in configs]
    assert values == [("scalar", 51), ("c51", 11), ("c51", 21)]


def test_sweep_passes_key_only_to_the_agents_that_use_it():
    table, network = plan_configs(
        {"agent": ["sarsa", "dqn"]}, device="cuda", **{"agent.batch_size": 7, "agent.gamma": 0.5}
    )
    assert (table.agent.gamma, table.run.device) == (0.5, "auto")
    assert (network.agent.batch_size, network.run.device) == (7, "cuda")


@pytest.mark.parametrize(
    ("grid", "expected_message"),
    [
        ({"agent": ["sarsa", "dqn"], "agent.num_atoms": [11]}, "agent.num_atoms"),
        ({"agent.num_atoms": [51, 11]}, "agent.num_atoms=11 has no effect"),
        ({"agent": ["dqn", "dqm"], "agent.gama": [0.5]}, "Did you mean 'agent.gamma'"),
    ],
)
def test_sweep_refuses_value_that_no_run_uses(grid, expected_message):
    with pytest.raises(dqn.UsageError, match=expected_message):
        plan_configs(grid)


def test_sweep_finds_saved_run_whose_config_holds_an_unused_value():
    fixed_values = {"env": "cliff", "agent.num_atoms": 11}
    saved_config, _ = resolve_config(fixed_values, allow_unused=True)
    run_directory = SWEEP_DIRECTORY / f"cliff_dqn_{compute_run_id(saved_config, ['agent'], None)}"
    run_directory.mkdir(parents=True)
    (run_directory / "config.yaml").write_text(format_yaml(saved_config.to_dict()))
    runs, _ = plan_sweep({"agent": ["dqn", "c51"]}, fixed_values, SWEEP_DIRECTORY)
    assert runs[0].job.run_directory == run_directory
