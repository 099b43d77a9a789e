"""The conventions of users' environments, and the error messages for invalid ones."""

import random
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text
from gymnasium.vector import SyncVectorEnv

import dqn
from dqn.config.resolve import resolve_config
from dqn.envs.construction import expand_factored_mask
from tests.helpers import (
    FINAL_LOG_ONLY,
    SMALL_DQN,
    ContextualBanditEnv,
    CorridorEnv,
    StepCounterEnv,
    create_seed,
    read_curve,
)

SHORT_RUN = {"total_steps": 2000, "num_envs": 4, **FINAL_LOG_ONLY}


def resolve_env(env, **settings):
    _, env_spec = resolve_config({"agent": "random", "env": {"name": env, **settings}})
    return env_spec


class MaskedCorridorEnv(CorridorEnv):
    def action_masks(self):
        return np.array([self.position > 0, True])

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


def test_action_masks_method_restricts_training_and_evaluation(train):
    def create_env():
        return gym.Wrapper(MaskedCorridorEnv())

    run = train("q_learning", create_env, env__action_masks=True, **SHORT_RUN)
    assert run.summary["eval_return"] == pytest.approx(CorridorEnv.OPTIMAL_RETURN)


def test_mask_per_multi_discrete_axis_is_expanded_to_combinations():
    mask = expand_factored_mask([0, 1, 1, 0, 1], MultiDiscrete([2, 3]))
    assert mask.tolist() == [0, 0, 0, 1, 0, 1]
    assert expand_factored_mask([1, 1, 0, 1], MultiBinary(2)).tolist() == [0, 1, 0, 1]


def test_success_rates_are_logged(train):
    """Every fourth episode succeeds."""

    class PeriodicSuccessEnv(CorridorEnv):
        episode_count = 0

        def step(self, action):
            self.episode_count += 1
            is_success = self.episode_count % 4 == 0
            return 0, 0.0, is_success, not is_success, {"is_success": is_success}

    run = train("random", PeriodicSuccessEnv, total_steps=400, num_envs=1, **FINAL_LOG_ONLY)
    assert list(read_curve(run, "rollout/success_rate").values()) == [0.25]
    assert list(read_curve(run, "eval/success_rate").values()) == [0.25]
    assert dqn.compare(run.dir)["success_rate"].tolist() == [0.25]


def test_wrappers_come_from_a_module_that_a_saved_run_must_allow(train):
    Path("reward_wrappers.py").write_text(
        "import gymnasium as gym\n"
        "class AddOne(gym.RewardWrapper):\n    def reward(self, reward): return reward + 1\n"
        "class Double(gym.RewardWrapper):\n    def reward(self, reward): return 2 * reward\n"
    )
    wrappers = ["reward_wrappers:AddOne", "reward_wrappers:Double"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dqn.core.registry._registered_classes", {})
        run = train("random", "cartpole", env__wrappers=wrappers, total_steps=10, eval__max_steps=3)
    assert run.summary["eval_return"] == 3 * (1 + 1) * 2
    with pytest.raises(dqn.UsageError, match="allow=reward_wrappers"):
        dqn.evaluate(run.dir)
    assert dqn.evaluate(run.dir, allow="reward_wrappers").mean_return == 12


def test_frame_stack_and_reset_options_apply_to_every_episode():
    class OffsetEnv(StepCounterEnv):
        def reset(self, *, seed=None, options=None):
            observation, info = super().reset(seed=seed)
            observation += options.pop("start")
            return observation, info

    env_spec = resolve_env(lambda: OffsetEnv(length=7), frame_stack=3, reset_options={"start": 5})
    envs = env_spec.create_vector_env(1)
    envs.reset(create_seed())
    for _ in range(2):
        envs.step_async(np.zeros(1, np.int64))
        step = envs.step_wait()
    assert step.next_observations.ravel().tolist() == [5, 6, 7]
    assert step.current_observations.ravel().tolist() == [5, 5, 5]


def create_env_with_text():
    space = Dict({"position": Discrete(5), "mission": Text(5)})
    return ContextualBanditEnv(space, Discrete(2))


def test_suggested_observation_keys_train_and_predict_takes_the_whole_observation(train):
    with pytest.raises(dqn.UsageError, match=r"'mission'.* env.observation_keys=\[position\]"):
        train("q_learning", create_env_with_text)
    run = train("q_learning", create_env_with_text, env__observation_keys=["position"], **SHORT_RUN)
    for observation, action in create_env_with_text().cases:
        assert dqn.load(run.dir).predict(observation, deterministic=True)[0] == action


@pytest.mark.parametrize(("axis", "expected_shape"), [("first", (6, 7, 9)), ("last", (9, 6, 7))])
def test_channel_axis_is_saved_with_the_policy(train, axis, expected_shape):
    def create_env():
        return ContextualBanditEnv(Box(0, 255, (6, 7, 9), np.uint8), Discrete(2))

    overrides = {"total_steps": 80, "num_envs": 4, **FINAL_LOG_ONLY}
    run = train(SMALL_DQN, create_env, env__channel_axis=axis, **overrides)
    assert dqn.load(run.dir).spaces.image_specs[0].shape == expected_shape


class GlobalNoiseEnv(CorridorEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + np.random.normal() + random.random(), *rest  # noqa: NPY002


@pytest.mark.parametrize("worker_count", [0, 1])
def test_env_that_uses_global_generators_is_reproducible(train, worker_count):
    def train_table(**overrides):
        overrides |= {"total_steps": 400, "num_envs": 2, "log_interval": 200}
        run = train("q_learning", GlobalNoiseEnv, env__workers=worker_count, **overrides)
        return run.agent.q_table().tolist(), run.summary["eval_return"]

    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    expected = train_table(eval__interval=400)
    assert random.getstate() == python_state
    np.testing.assert_equal(np.random.get_state(), numpy_state)  # noqa: NPY002
    np.random.normal()  # noqa: NPY002
    assert train_table(eval__interval=200) == expected


class FourValueStepEnv(CorridorEnv):
    def step(self, action):
        return 0, 1.0, True, {}


class OldResetWrapper(gym.Wrapper):
    def reset(self):
        return self.env.reset()


class OldStepWrapper(gym.Wrapper):
    def step(self, action):
        observation, reward, done, info = self.env.step(action)
        return observation, reward, done, info


class RequiredArgumentEnv(CorridorEnv):
    def __init__(self, config):
        self.config = config


class OldSpaceEnv(CorridorEnv):
    action_space = type("Discrete", (), {"__module__": "gym.spaces.discrete"})()


class WrongShapeEnv(CorridorEnv):
    observation_space = Dict({"position": Box(0, 1, (2,)), "speed": Box(0, 1, (2,))})

    def reset(self, *, seed=None, options=None):
        return {"position": np.zeros(2), "speed": np.zeros(3)}, {}


def create_make_factory(env_class):
    spec = gym.envs.registration.EnvSpec("Invalid-v0", env_class, max_episode_steps=5)
    return lambda: gym.make(spec)


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("num_envs", [1, 2])
@pytest.mark.parametrize(
    ("env", "message"),
    [
        (create_make_factory(FourValueStepEnv), "does not follow Gymnasium's API"),
        (lambda: OldResetWrapper(CorridorEnv()), "OldResetWrapper does not follow"),
        (lambda: OldStepWrapper(CorridorEnv()), "one of its wrappers does not follow"),
        (lambda: SyncVectorEnv([FourValueStepEnv]), "does not follow Gymnasium's API"),
        (RequiredArgumentEnv, r"'config'.*lambda: RequiredArgumentEnv\(...\)"),
        (OldSpaceEnv, "old gym package"),
        (create_make_factory(OldSpaceEnv), "old gym package"),
        (type("Env", (), {"__module__": "gym.core", "step": None})(), "old gym package"),
        (WrongShapeEnv, r"at \['speed'\], got shape \(3,\), expected \(2,\)"),
        ("Warehouse-v0", "module:id, as in my_env:Warehouse-v0"),
        ({"name": CorridorEnv, "wrappers": [gym.wrappers.TimeLimit]}, "max_episode_steps"),
        ({"name": CorridorEnv, "wrappers": ["Clip"]}, "module:Class"),
        ({"name": CorridorEnv, "observation_keys": ["image"]}, "needs Dict observations"),
        ({"name": CorridorEnv, "channel_axis": "last"}, "needs an image"),
        ({"name": CorridorEnv, "size": 3}, r"^(?!.*kwargs)Unknown key"),
        ({"name": "cartpole", "wrapper": ["a:B"]}, "Did you mean 'env.wrappers'"),
    ],
)
def test_invalid_env_raises_usage_error_and_writes_nothing(train, env, message, num_envs):
    with pytest.raises(dqn.UsageError, match=message):
        train("random", env, num_envs=num_envs)
    assert not Path("runs").exists()
