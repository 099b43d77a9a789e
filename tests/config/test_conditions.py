"""The conditions of every setting, compared with what changing it does to a short run."""

import hashlib
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import get_args, get_type_hints

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from dqn.config.algorithms import BUILTIN_ALGORITHMS, get_settings_class
from dqn.config.builders import create_agent, create_env_spec
from dqn.config.conditions import CONDITIONS, find_conditions
from dqn.config.resolve import resolve_config
from dqn.config.schema import ENV_SETTINGS_BY_SOURCE, EvalSettings, RunSettings
from dqn.config.unused_settings import UnusedSettingsError, check_overrides_are_used
from dqn.core.capabilities import allocate_training_resources
from dqn.core.fields import Scope, list_settings
from dqn.core.loop import generate_steps
from dqn.mdp.planner import Planner
from dqn.utils.errors import UsageError
from tests.helpers import create_seed

AGENT_SETTINGS_CLASSES = [get_settings_class(name) for name in BUILTIN_ALGORITHMS]
SETTINGS_CLASSES = [*AGENT_SETTINGS_CLASSES, *ENV_SETTINGS_BY_SOURCE.values(), RunSettings]
NUM_ENVS = 8
STEP_COUNT = 6  # of the batch of environments

# The values to try for the settings that cannot be negated, halved or set to another literal.
ALTERNATIVE_VALUES = {
    "exploration_initial_eps": 0.7,
    "exploration_final_eps": 0.7,
    "exploration_steps": 16,
    "exploration_time_constant": 8,
    "exploration_decay": 0.3,
    "epsilon": 0.9,
    "temperature": 0.1,
    "exploration": "persistent",
    "kwargs": {"units": 3},
    "max_grad_norm": 1e-6,
    "random_shift": 1,
    "torso": "small",
    "convolutions": ((2, 2, 2),),
    "impala_width": 2,
    "impala_pool": 1,
    "hidden_sizes": (3,),
    "precision": "bf16",
    "buffer_size": 8,
    "n_steps": 2,
    "munchausen_clip": -1e-4,
    "head": "qr",
    "v_min": -30.0,
    "v_max": 30.0,
    "n_epochs": 3,
    "bins": (2,),
    "bin_ranges": ((-9.0, 9.0),),
    "slow_sweeps": 20,
    "exits": {"X": -7.0},
}
# These need an emulator, a user's class or a file, and have their own tests.
UNCOMPARED_SETTINGS = {"terminal_on_life_loss", "sampler", "map", "layout"}


class NoiseEnv(gym.Env):
    """Random observations and rewards, in episodes of three steps."""

    action_space = Discrete(3)

    def __init__(self, observation_space):
        self.observation_space = observation_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.draw_observation(), {}

    def step(self, action):
        self.step_count += 1
        reward = self.np_random.normal(action, 1 + 2 * action)
        return self.draw_observation(), reward, self.step_count == 3, False, {}

    def draw_observation(self):
        space = self.observation_space
        return self.np_random.integers(4, size=space.shape).astype(space.dtype)[()]


DISCRETE = Discrete(4)
VECTOR = Box(0, 3, (2,))
IMAGE = Box(0, 3, (1, 5, 5), np.uint8)
SCHEDULE = {"exploration_fraction": 1.0, "exploration_final_eps": 0.0}
SCHEDULE |= {"learning_rate": 0.1, "learning_rate_decay": 0.5}
NETWORK = SCHEDULE | {"hidden_sizes": [8], "batch_size": 8, "max_grad_norm": None}
DQN = NETWORK | {"name": "dqn", "learning_starts": 16, "update_interval": 8}
DQN |= {"target_update_interval": 24}
TABLE = SCHEDULE | {"name": "q_learning"}
# Together, these runs make every condition both hold and fail.
BASE_RUNS = {
    "dqn": (DQN, VECTOR),
    "extensions": (
        DQN | {"head": "iqn", "num_quantiles": 4, "acting_quantiles": 4, "optimizer": "rmsprop"}
        | {"prioritized": True, "munchausen": True, "noisy": True, "exploration_steps": 64},
        DISCRETE,
    ),
    "c51": (DQN | {"head": "c51", "prioritized": True, "priority_exponent": 0}, DISCRETE),
    "cnn": (DQN | {"convolutions": [[4, 3, 1]], "learning_starts": 32, "temperature": 1}, IMAGE),
    "impala": (
        NETWORK | {"name": "pqn", "torso": "impala", "n_epochs": 1, "batch_size": 64}
        | {"optimizer": "adam", "epsilon": 0.5},
        Box(0, 3, (1, 9, 9), np.uint8),  # pooled to 2x2
    ),
    "pqn": (NETWORK | {"name": "pqn", "rollout_steps": 32, "epsilon": 0.5}, VECTOR),
    "table": (TABLE | {"exploration_decay": 0.9}, DISCRETE),
    "binned table": (TABLE | {"exploration_time_constant": 64}, VECTOR),
    "greedy table": (TABLE | {"exploration_initial_eps": 0.0}, DISCRETE),
}  # fmt: skip


def resolve_base_run(agent, env):
    raw_config = {"agent": agent, "env": env, "total_steps": NUM_ENVS * STEP_COUNT}
    return resolve_config(raw_config | {"num_envs": NUM_ENVS}, allow_unused=True)


def select_alternative_value(settings, name):
    """Return a valid value of the setting `name` that differs from that in `settings`."""
    value = getattr(settings, name)
    if name in ALTERNATIVE_VALUES:
        return ALTERNATIVE_VALUES[name]
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        literals = get_args(get_type_hints(type(settings))[name])
        return next(literal for literal in reversed(literals) if literal != value)
    return type(value)(value / 2) if value else 1


def change_settings(config, section, changes):
    return replace(config, **{section: replace(getattr(config, section), **changes)})


def is_refused(config, env_spec, section, changes):
    changed_config = change_settings(config, section, changes)
    try:
        check_overrides_are_used({section: changes}, changed_config, env_spec, lambda _: config)
    except UnusedSettingsError:
        return True
    return False


def compute_run_digest(config, env_spec):
    """Train for `STEP_COUNT` steps, and return a digest of the transitions and the agent."""
    digest = hashlib.sha256()
    agent = create_agent(config, env_spec.spaces, "cpu")
    if isinstance(agent, Planner):
        agent.set_model(env_spec.model, env_spec.reference_gamma)
    with allocate_training_resources(agent), closing(env_spec.create_vector_env(NUM_ENVS)) as envs:
        for step in islice(generate_steps(agent, envs, create_seed()), STEP_COUNT):
            for array in (step.actions, step.rewards, step.truncated, step.next_observations):
                digest.update(array.tobytes())
    for array in agent.state_dict().values():
        digest.update(array.tobytes())
    digest.update(agent.q_values(step.observations).tobytes())
    return digest.hexdigest()


def list_compared_settings(settings_class):
    return {
        name: setting
        for name, setting in list_settings(settings_class).items()
        if setting.spec.scope is Scope.RESULTS and name not in UNCOMPARED_SETTINGS
    }


def test_every_builtin_setting_declares_its_conditions():
    settings = [setting for cls in SETTINGS_CLASSES for setting in list_settings(cls).values()]
    undeclared = {setting.name for setting in settings if find_conditions(setting) is None}
    assert not undeclared, "Add these settings to CONDITIONS in dqn/config/conditions.py."
    classes = {base for cls in (*SETTINGS_CLASSES, EvalSettings) for base in cls.__mro__}
    classes_by_name = {cls.__name__: cls for cls in classes}
    for class_name, conditions in CONDITIONS.items():
        assert conditions.keys() <= list_settings(classes_by_name[class_name]).keys()


def test_agent_setting_is_refused_exactly_if_it_does_not_change_the_run():
    """A conditional setting must change each run that accepts it, and any other at least one."""
    all_settings, effective_settings = set(), set()
    for run_name, (agent, space) in BASE_RUNS.items():
        config, env_spec = resolve_base_run(agent, partial(NoiseEnv, space))
        base_digest = compute_run_digest(config, env_spec)
        refused_changes = {}
        for name, setting in list_compared_settings(type(config.agent)).items():
            identifier = (name, setting.spec.doc)  # tables and PQN each declare a trace_decay
            all_settings.add(identifier)
            value = select_alternative_value(config.agent, name)
            is_conditional = bool(find_conditions(setting))
            try:
                changed_config = change_settings(config, "agent", {name: value})
            except UsageError:  # the value conflicts with this run's other settings
                continue
            if is_refused(config, env_spec, "agent", {name: value}):
                refused_changes[name] = value
            elif is_conditional or identifier not in effective_settings:
                if compute_run_digest(changed_config, env_spec) != base_digest:
                    effective_settings.add(identifier)
                elif is_conditional:  # only disabling an absent feature may change nothing
                    assert value is False, f"{name} is accepted in {run_name!r} and has no effect"

        # Without images, the network rejects the first two, and the third only draws a sample.
        for name in ("torso", "random_shift", "subtract_background"):
            refused_changes.pop(name, None)
        digest = compute_run_digest(change_settings(config, "agent", refused_changes), env_spec)
        assert digest == base_digest, f"one of {list(refused_changes)} changes {run_name!r}"
    assert {name for name, _ in all_settings - effective_settings} == {"kwargs"}


@pytest.mark.parametrize("layout", [["S.G"], ["CSX", "..G"]])
def test_grid_setting_is_refused_exactly_if_it_does_not_change_the_run(layout):
    def compute_digests(config):
        env_spec = create_env_spec(config.env)
        random_config = replace(config, algorithm="random")
        return [compute_run_digest(run_config, env_spec) for run_config in (config, random_config)]

    env = {"name": "grid", "layout": layout, "time_limit": 4}
    config, env_spec = resolve_base_run("value_iteration", env)
    base_digests = compute_digests(config)
    for name in list_compared_settings(type(config.env)):
        changes = {name: select_alternative_value(config.env, name)}
        is_unchanged = compute_digests(change_settings(config, "env", changes)) == base_digests
        assert is_refused(config, env_spec, "env", changes) == is_unchanged, name
