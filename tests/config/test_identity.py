"""Run ids are stable across releases, including those that add settings."""

from dataclasses import dataclass, make_dataclass
from pathlib import Path

import pytest

import dqn
from dqn.config import identity, parse, schema
from dqn.config.identity import compute_run_id
from dqn.config.resolve import resolve_config
from dqn.config.yaml_io import read_yaml
from dqn.core import registry
from dqn.core.fields import declare_setting
from dqn.envs.settings import GymSettings
from tabular import settings as tabular_settings
from tests.helpers import have_equal_weights, interrupt_training, snapshot_directory

TABULAR_RAW_CONFIG = {"agent": "q_learning", "env": "taxi"}
TABULAR_RUN_ID = "seed0_897afb8f"
DQN_RAW_CONFIG = {"agent": "dqn", "env": "cartpole", "seed": 3}
SHORT_RUN = {"total_steps": 1024, "log_interval": 512, "pictures": False, "progress": False}
# Each defaults to 1. `frame_skip` and `n_steps` reuse names from AtariSettings and DQNSettings.
NEW_KEYS = [
    "agent.new_setting",
    "agent.n_steps",
    "env.new_setting",
    "env.frame_skip",
    "new_setting",
]
# The defaults of release 0.1.0 that have changed, by agent and environment.
UNNORMALIZED = {"agent.normalize_observations": False, "agent.normalize_values": False}
RELEASED_TAXI_PRESET = {
    "total_steps": 300_000,
    "agent.hidden_sizes": [64],
    "agent.gamma": 0.9,
    "agent.learning_rate": 3e-2,
    "agent.batch_size": 1024,
    "agent.target_update_interval": 384,
    "agent.exploration_fraction": 0.1,
    "agent.exploration_final_eps": 0.4,
}
RELEASED_DEFAULTS = {
    ("dqn", "cartpole"): UNNORMALIZED | {"agent.buffer_size": 100_000},
    ("pqn", "cartpole"): UNNORMALIZED | {"agent.gamma": 0.99},
    ("rainbow", "pong"): {"env.standard_resets": False},
    ("bonus_dqn", "taxi"): UNNORMALIZED
    | {"agent.variance_weighting": False}
    | RELEASED_TAXI_PRESET,
}


@dataclass(frozen=True)
class BonusSettings(dqn.DQNSettings):
    bonus: float = 0.0


class BonusDQN(dqn.DQN):
    settings: BonusSettings


def compute_raw_config_id(raw_config, swept_keys=(), env_digest=None):
    config, _ = resolve_config(raw_config)
    return compute_run_id(config, swept_keys, env_digest)


# Users' sweep directories have these ids, which release 0.1.0 computed. Never update them.
@pytest.mark.parametrize(
    ("overrides", "swept_keys", "expected_id"),
    [
        (TABULAR_RAW_CONFIG, [], TABULAR_RUN_ID),
        ({"agent": "value_iteration", "env": "frozenlake"}, [], "seed0_4a66abe8"),
        ({"agent": "random", "env": "taxi"}, [], "seed0_377f5d53"),
        (DQN_RAW_CONFIG, [], "seed3_cc5de9c0"),
        ({"agent": "pqn", "env": "cartpole"}, [], "seed0_b8691b49"),
        ({"agent": "sarsa", "env": "maze"}, [], "seed0_b5eae092"),
        ({"agent": "rainbow", "env": "pong"}, [], "seed0_c6783d83"),
        ({"agent": "bonus_dqn", "env": "taxi"}, [], "seed0_ee9662a8"),
        ({"agent": "bonus_dqn", "env": "taxi", "agent.bonus": 2}, [], "seed0_d89c9b62"),
        ({"agent": "sarsa", "env.kwargs.is_rainy": True, "eval.episodes": 7}, [], "seed0_8ad69dd8"),
        (DQN_RAW_CONFIG | {"device": "cpu"}, [], "seed3_cc5de9c0"),
        (DQN_RAW_CONFIG | {"device": "cpu"}, ["device"], "seed3_1d905a65"),
        (DQN_RAW_CONFIG | {"env.workers": 2}, [], "seed3_cc5de9c0"),
        (DQN_RAW_CONFIG | {"env.workers": 2}, ["env.workers"], "seed3_9e6c1bdf"),
    ],
    ids=str,
)
def test_run_id_matches_released_digest(monkeypatch, overrides, swept_keys, expected_id):
    monkeypatch.setitem(registry._registered_classes, "bonus_dqn", BonusDQN)
    released_defaults = RELEASED_DEFAULTS.get((overrides["agent"], overrides.get("env")), {})
    assert compute_raw_config_id(released_defaults | overrides, swept_keys) == expected_id


def test_run_id_with_env_digest_matches_released_digest():
    assert compute_raw_config_id(TABULAR_RAW_CONFIG, env_digest="0123abcd") == "seed0_2660f2eb"


def extend_settings_class(settings_class, *names):
    """Return `settings_class` as a later release would define it, with the settings `names`."""
    new_fields = [(name, int, declare_setting(1, "")) for name in names]
    return make_dataclass(
        settings_class.__name__,
        new_fields,
        bases=(settings_class,),
        frozen=True,
        module=settings_class.__module__,
    )


@pytest.fixture
def add_new_settings(monkeypatch):
    """Return a function that adds `NEW_KEYS` to the built-in settings classes."""

    def patch_settings_classes():
        agent_class = extend_settings_class(tabular_settings.TDSettings, "new_setting", "n_steps")
        monkeypatch.setattr(tabular_settings, "TDSettings", agent_class)
        env_class = extend_settings_class(GymSettings, "new_setting", "frame_skip")
        monkeypatch.setitem(schema.ENV_SETTINGS_BY_SOURCE, "gymnasium", env_class)
        run_class = extend_settings_class(schema.RunSettings, "new_setting")
        for module in (schema, parse):
            monkeypatch.setattr(module, "RunSettings", run_class)

    yield patch_settings_classes
    identity._get_scopes_and_defaults.cache_clear()


@pytest.mark.parametrize("key", NEW_KEYS)
def test_new_setting_changes_run_id_only_if_not_at_default(add_new_settings, key):
    add_new_settings()
    assert compute_raw_config_id(TABULAR_RAW_CONFIG) == TABULAR_RUN_ID
    assert compute_raw_config_id(TABULAR_RAW_CONFIG | {key: 1}) == TABULAR_RUN_ID
    assert compute_raw_config_id(TABULAR_RAW_CONFIG | {key: 1}, swept_keys=[key]) == TABULAR_RUN_ID
    assert compute_raw_config_id(TABULAR_RAW_CONFIG | {key: 2}) != TABULAR_RUN_ID


def test_user_setting_stays_in_run_id_after_builtin_class_adds_same_name(monkeypatch):
    @dataclass(frozen=True)
    class Settings(extend_settings_class(dqn.DQNSettings, "bonus")):
        bonus: float = 0.0

    class Agent(dqn.DQN):
        settings: Settings

    monkeypatch.setitem(registry._registered_classes, "bonus_dqn", Agent)
    raw_config = {"agent": "bonus_dqn", "env": "taxi"} | RELEASED_DEFAULTS["bonus_dqn", "taxi"]
    assert compute_raw_config_id(raw_config) == "seed0_ee9662a8"


def test_finished_sweep_is_reused_after_settings_are_added(add_new_settings):
    first = dqn.sweep({"seed": [0]}, **TABULAR_RAW_CONFIG, **SHORT_RUN)
    [run_directory] = first.finished
    files = snapshot_directory(run_directory)

    add_new_settings()
    second = dqn.sweep({"seed": [0]}, **TABULAR_RAW_CONFIG, **SHORT_RUN)
    assert (second.finished, second.failed) == ([run_directory], {})
    assert [path for path in second.dir.iterdir() if path.is_dir()] == [run_directory]
    assert snapshot_directory(run_directory) == files


def test_run_resumes_after_settings_are_added(add_new_settings):
    uninterrupted = dqn.train(**TABULAR_RAW_CONFIG, **SHORT_RUN)
    with interrupt_training(at_step=300):
        dqn.train(**TABULAR_RAW_CONFIG, **SHORT_RUN, run_dir="a")

    add_new_settings()
    with pytest.raises(dqn.UsageError, match=r"env.frame_stack=2 conflicts .* value 1"):
        dqn.train(resume="a", **{"env.frame_stack": 2})
    assert have_equal_weights(dqn.train(resume="a").agent, uninterrupted.agent)
    assert read_yaml(Path("a/config.yaml"))["env"]["frame_stack"] == 1


@pytest.mark.parametrize("key", NEW_KEYS)
def test_compare_pools_seeds_from_before_and_after_settings_are_added(add_new_settings, key):
    dqn.train(**TABULAR_RAW_CONFIG, **SHORT_RUN, seed=0)
    add_new_settings()
    dqn.train(**TABULAR_RAW_CONFIG, **SHORT_RUN, seed=1)
    assert dqn.compare("runs")["seeds"].tolist() == [2]
    dqn.train(**TABULAR_RAW_CONFIG, **SHORT_RUN, seed=2, **{key: 2})
    assert sorted(dqn.compare("runs")["seeds"]) == [1, 2]
