"""The precedence of overrides, presets and defaults."""

from importlib.util import find_spec

import pytest

from dqn.config.catalog import CONFIG_DIRECTORY, list_names
from dqn.config.resolve import resolve_config
from dqn.core.schedules import compute_epsilon

# The others need an id, a map or Box2D.
SELF_CONTAINED_ENVS = sorted(set(list_names("env")) - {"gym", "grid", "lunarlander"})


def test_overrides_take_precedence_over_preset_and_preset_over_defaults():
    without_preset, _ = resolve_config({"agent": "dqn", "env": "FrozenLake8x8-v1"})
    with_preset, _ = resolve_config({"agent": "dqn", "env": "taxi", "agent.batch_size": 3})
    assert (without_preset.agent.learning_rate, with_preset.agent.learning_rate) == (1e-2, 2.5e-3)
    assert (without_preset.agent.batch_size, with_preset.agent.batch_size) == (512, 3)


@pytest.mark.parametrize("env_name", SELF_CONTAINED_ENVS)
def test_dqn_agent_enables_no_extension_in_any_environment(env_name):
    config, _ = resolve_config({"agent": "dqn", "env": env_name})
    assert (config.agent.double, config.agent.dueling, config.agent.n_steps) == (False, False, 1)


def test_overridden_epsilon_schedule_replaces_preset_schedule():
    linear, _ = resolve_config({"agent": "sarsa", "env": "maze", "agent.exploration_fraction": 0.5})
    assert compute_epsilon(linear.agent, progress=0.25, steps=0, episodes=1000) == 0.15
    assert linear.agent.temperature is None

    overrides = {"agent": "sarsa", "env": "cliff", "agent.exploration_decay": 0.5}
    exponential, _ = resolve_config(overrides)
    assert compute_epsilon(exponential.agent, progress=0.25, steps=0, episodes=2) == 0.025
    assert exponential.agent.temperature is None


def test_overriding_env_id_discards_preset_of_named_environment():
    config, _ = resolve_config({"agent": "dqn", "env": "taxi", "env.id": "FrozenLake-v1"})
    assert (config.env_name, config.agent.gamma) == ("frozenlake", 0.99)


def test_every_preset_resolves_to_its_environment():
    preset_paths = list((CONFIG_DIRECTORY / "preset").glob("*/*.yaml"))
    assert preset_paths
    for path in preset_paths:
        if path.stem == "lunarlander" and not find_spec("Box2D"):  # an optional dependency
            continue
        config, _ = resolve_config({"agent": path.parent.name, "env": path.stem})
        assert config.env_name == path.stem


@pytest.mark.parametrize("agent_name", ["dqn", "fast_dqn"])
def test_atari_id_selects_standard_protocol(agent_name):
    config, _ = resolve_config({"agent": agent_name, "env": "ALE/Breakout-v5"})
    env = config.env
    protocol = (env.game, env.frame_size, env.frame_skip, env.repeat_action_probability)
    assert protocol == ("Breakout", 84, 4, 0.25)
