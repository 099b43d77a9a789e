"""An agent name selects the same algorithm in every environment, and its paper's Atari settings."""

import numpy as np
import pytest

import dqn
from dqn.config.resolve import resolve_config
from dqn.core.schedules import compute_epsilon
from tests.helpers import SHORT_ATARI_RUN, have_equal_weights, read_curve

RAINBOW_EXTENSIONS = "double dueling prioritized noisy n_steps c51"
EXTENSIONS_BY_AGENT = {
    "dqn": "",
    "dqn_nature": "",
    "double_dqn": "double",
    "dueling_dqn": "double dueling",
    "prioritized_dqn": "double prioritized",
    "c51": "c51",
    "qr_dqn": "qr",
    "iqn": "iqn",
    "munchausen_dqn": "munchausen",
    "rainbow": RAINBOW_EXTENSIONS,
    "der": RAINBOW_EXTENSIONS,
    "drq": "double dueling n_steps",
    "btr": "dueling prioritized noisy munchausen n_steps iqn",
}
PUBLISHED_SETTING_NAMES = (
    "optimizer",
    "learning_rate",
    "target_update_interval",
    "learning_starts",
    "batch_size",
    "update_interval",
    "n_steps",
)


def resolve_agent_settings(agent, env, **overrides):
    config, _ = resolve_config({"agent": {"name": agent, **overrides}, "env": env})
    return config.agent


@pytest.mark.parametrize("agent", EXTENSIONS_BY_AGENT)
def test_agent_has_same_extensions_on_every_environment(agent):
    flags = ("double", "dueling", "prioritized", "noisy", "munchausen")
    for env in ("taxi", "cartpole", "frozenlake", "acrobot", "pong"):
        settings = resolve_agent_settings(agent, env)
        extensions = {name for name in flags if getattr(settings, name)}
        if settings.head != "scalar":
            extensions.add(settings.head)
        if settings.n_steps > 1:
            extensions.add("n_steps")
        assert extensions == set(EXTENSIONS_BY_AGENT[agent].split()), env


@pytest.mark.parametrize(
    ("agent", "published_values"),
    [
        ("dqn_nature", ("nature_rmsprop", 2.5e-4, 10_000, 50_000, 32, 4, 1)),
        ("c51", ("adam", 2.5e-4, 10_000, 50_000, 32, 4, 1)),
        ("qr_dqn", ("adam", 5e-5, 10_000, 50_000, 32, 4, 1)),
        ("iqn", ("adam", 5e-5, 10_000, 50_000, 32, 4, 1)),
        ("munchausen_dqn", ("adam", 5e-5, 8000, 20_000, 32, 4, 1)),
        ("rainbow", ("adam", 6.25e-5, 8000, 20_000, 32, 4, 3)),
        ("der", ("adam", 1e-4, 2000, 1600, 32, 1, 10)),
        ("drq", ("adam", 1e-4, 1, 1600, 32, 1, 10)),
        ("btr", ("adam", 1e-4, 32_000, 200_000, 256, 64, 3)),
    ],
)
def test_atari_presets_have_published_hyperparameters(agent, published_values):
    for env in ("atari", "pong"):
        settings = resolve_agent_settings(agent, env)
        values = tuple(getattr(settings, name) for name in PUBLISHED_SETTING_NAMES)
        assert values == published_values
        assert (settings.clip_rewards, settings.learning_rate_decay) == (True, 0)


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ("btr", {"quantile_priority": "td_error", "munchausen_network": "online"}),
        ("btr", {"importance_exponent": 0.2, "anneal_importance": False}),
        ("pqn", {"weight_init": "he_normal"}),
        ("c51", {"max_grad_norm": 10}),
        ("qr_dqn", {"max_grad_norm": 10}),
        ("rainbow", {"max_grad_norm": 10}),
        ("iqn", {"max_grad_norm": None}),
        ("munchausen_dqn", {"max_grad_norm": None, "munchausen_network": "target"}),
    ],
)
def test_atari_presets_match_reference_implementations(agent, expected):
    settings = resolve_agent_settings(agent, "atari")
    assert {name: getattr(settings, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("agent", "steps", "expected"),
    [("btr", 2_000_000, 0.3742), ("der", 1600, 0.01), ("der", 100_000, 0.01)],
)
def test_atari_epsilon_matches_reference_implementation(agent, steps, expected):
    settings = resolve_agent_settings(agent, "atari")
    epsilon = compute_epsilon(settings, progress=0, steps=steps, episodes=0)
    assert epsilon == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("env", ["atari", "pong", "ALE/Pong-v5"])
def test_atari_environments_use_standard_resets(env):
    config, _ = resolve_config({"env": env})
    assert config.env.standard_resets


def test_override_replaces_mutually_exclusive_preset_value():
    assert resolve_agent_settings("dqn_nature", "pong").exploration_steps == 1_000_000
    settings = resolve_agent_settings("dqn_nature", "pong", exploration_fraction=0.5)
    assert settings.exploration_steps is None
    settings = resolve_agent_settings("btr", "pong", exploration_steps=1000)
    assert settings.exploration_time_constant is None
    assert resolve_agent_settings("fast_dqn", "pong", torso="impala").convolutions is None
    assert not resolve_agent_settings("btr", "pong", torso="nature").spectral_norm
    assert resolve_agent_settings("btr", "pong", torso="impala").spectral_norm


def test_override_is_validated_against_defaults_of_its_observation_kind():
    assert resolve_agent_settings("btr", "pong", spectral_norm=True).torso == "impala"
    assert resolve_agent_settings("rainbow", "taxi", exploration_final_eps=0.1).noisy


@pytest.mark.parametrize("env", ["cartpole", "pong"])
def test_rainbow_without_noisy_layers_uses_epsilon_greedy(env):
    assert resolve_agent_settings("rainbow", env).exploration_initial_eps == 0
    settings = resolve_agent_settings("rainbow", env, noisy=False)
    assert (settings.exploration_initial_eps, settings.exploration_final_eps) == (1, 0.01)


def test_gymnasium_id_gets_preset_of_its_catalog_entry(train):
    by_name = train("dqn", "taxi", total_steps=6000, log_interval=6000)
    by_id = train("dqn", "Taxi-v4", total_steps=6000, log_interval=6000)
    assert have_equal_weights(by_name.agent, by_id.agent)


@pytest.mark.parametrize("agent", ["dqn_nature", "qr_dqn", "iqn", "der", "drq", "btr"])
def test_preset_trains_on_images_and_loads_unchanged(train, agent):
    overrides = SHORT_ATARI_RUN | {
        "num_envs": 2,
        "agent__batch_size": 4,
        "agent__update_interval": 60,
        "env__frame_size": 44,
        "log_interval": 240,
        "eval__interval": 240,
    }
    run = train(agent, "pong", **overrides)
    assert np.isfinite(read_curve(run, "train/loss")[240])
    loaded = dqn.load(run.dir)
    images = np.random.default_rng(0).integers(256, size=(2, 4, 44, 44), dtype=np.uint8)
    assert have_equal_weights(loaded, run.agent)
    assert np.array_equal(loaded.q_values(images), run.agent.q_values(images))


def test_c51_support_adapts_to_returns_and_is_saved(train):
    overrides = {"agent__v_min": None, "agent__v_max": None, "log_interval": 8000}
    run = train("c51", "taxi", total_steps=8000, **overrides)
    returns, probabilities = dqn.load(run.dir).return_distributions([14, 328])
    assert returns.min() < -40
    assert (returns * probabilities).sum(2) == pytest.approx(run.agent.q_values([14, 328]), 1e-5)
