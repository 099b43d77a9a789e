"""Stable-Baselines3's DQN and QR-DQN, with the best known settings for each environment."""

from collections.abc import Callable
from importlib import import_module
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Discrete
from gymnasium.wrappers import FlattenObservation
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

from benchmarks.harness import Result
from dqn.config.builders import create_env_spec
from dqn.envs.settings import GymSettings
from dqn.mdp.solvers import compute_expected_return

TAXI_STATE_COUNT = 500
TAXI_TIME_LIMIT = 200
TAXI_OPTIMAL_RETURN = 7.93
TAXI_EVALUATION_INTERVAL = 4000
ATARI_BUFFER_SIZE = 100_000
ATARI_SAMPLES_PER_STEP = 8  # replayed transitions per environment step


class StopWhenOptimalCallback(BaseCallback):
    """Evaluates the greedy policy on Taxi exactly, and stops training once it is optimal.

    As in dqn's runs, the evaluations are excluded from `train_seconds`.
    """

    def __init__(self) -> None:
        super().__init__()
        taxi_model = create_env_spec(GymSettings("Taxi-v4")).model
        assert taxi_model is not None
        self.taxi_model = taxi_model
        self.train_seconds = 0.0
        self.is_optimal = False
        self.next_evaluation_step = TAXI_EVALUATION_INTERVAL

    def _on_training_start(self) -> None:
        self.timer_start = perf_counter()

    def _on_step(self) -> bool:
        if self.num_timesteps >= self.next_evaluation_step:
            self.train_seconds += perf_counter() - self.timer_start
            self.next_evaluation_step += TAXI_EVALUATION_INTERVAL
            policy, _ = self.model.predict(np.arange(TAXI_STATE_COUNT), deterministic=True)
            exact_return = compute_expected_return(self.taxi_model, policy, TAXI_TIME_LIMIT)
            self.is_optimal = exact_return > TAXI_OPTIMAL_RETURN - 1e-6
            self.timer_start = perf_counter()
        return not self.is_optimal


def train_taxi(seed: int) -> Result:
    """Train on Taxi until the policy is optimal, and return `seconds_to_optimal`."""
    torch.set_num_threads(1)
    model = DQN(
        "MlpPolicy",
        make_vec_env("Taxi-v4", n_envs=64, seed=seed),
        policy_kwargs={"net_arch": [64]},
        learning_rate=1e-2,
        batch_size=512,
        train_freq=1,
        target_update_interval=1280,
        gamma=0.9,
        exploration_fraction=0.2,
        exploration_final_eps=0.4,
        learning_starts=5000,
        seed=seed,
        device="cpu",
    )
    callback = StopWhenOptimalCallback()
    model.learn(400_000, callback)
    return {"seconds_to_optimal": callback.train_seconds if callback.is_optimal else None}


def train_cartpole(seed: int, use_quantiles: bool = False) -> Result:
    """Train on CartPole with the RL Zoo's settings. Return `train_seconds` and `eval_return`."""
    policy_kwargs: dict[str, object] = {"net_arch": [256, 256]}
    if use_quantiles:
        policy_kwargs["n_quantiles"] = 10
    model = _import_algorithm(use_quantiles)(
        "MlpPolicy",
        "CartPole-v1",
        policy_kwargs=policy_kwargs,
        learning_rate=2.3e-3,
        batch_size=64,
        buffer_size=100_000,
        learning_starts=1000,
        target_update_interval=10,
        train_freq=256,
        gradient_steps=128,
        exploration_fraction=0.16,
        exploration_final_eps=0.04,
        seed=seed,
        device="cpu",
    )
    start_time = perf_counter()
    model.learn(50_000)
    train_seconds = perf_counter() - start_time
    evaluation_envs = make_vec_env("CartPole-v1", n_envs=20, seed=seed + 1000)
    mean_return, _ = evaluate_policy(model, evaluation_envs, n_eval_episodes=20)
    return {"train_seconds": train_seconds, "eval_return": mean_return}


def train_mlp(
    seed: int,
    env_id: str,
    num_envs: int,
    hidden_size: int,
    batch_size: int,
    update_interval: int,
    total_steps: int,
) -> Result:
    """Train with SB3's defaults for all other settings. Return `steps` and `train_seconds`."""
    torch.set_num_threads(1)  # the fastest choice for networks this small
    model = DQN(
        "MlpPolicy",
        make_vec_env(env_id, n_envs=num_envs, seed=seed),
        policy_kwargs={"net_arch": [hidden_size, hidden_size]},
        batch_size=batch_size,
        train_freq=update_interval // num_envs,
        target_update_interval=1000,
        seed=seed,
        device="cpu",
    )
    start_time = perf_counter()
    model.learn(total_steps)
    return {"steps": total_steps, "train_seconds": perf_counter() - start_time}


def train_normalized(
    create_env: Callable[[], gym.Env[Any, Any]], seed: int, total_steps: int, episode_count: int
) -> Result:
    """Train with SB3's defaults and VecNormalize. Return `train_seconds` and `eval_return`."""
    torch.set_num_threads(1)
    # SB3's only CNN needs images of at least 36x36, and its DQN fails on Discrete observations
    # under VecNormalize. Flattening gives those the one-hot vectors that SB3 would use itself.
    raw_envs = make_vec_env(lambda: FlattenObservation(create_env()), seed=seed)
    is_one_hot = isinstance(raw_envs.get_attr("unwrapped")[0].observation_space, Discrete)
    envs = VecNormalize(raw_envs, norm_obs=not is_one_hot)
    model = DQN("MlpPolicy", envs, buffer_size=total_steps, seed=seed, device="cpu")
    start_time = perf_counter()
    model.learn(total_steps)
    train_seconds = perf_counter() - start_time
    envs.training = False
    mean_return, _ = evaluate_policy(model, envs, episode_count)  # from Monitor's raw returns
    return {"train_seconds": train_seconds, "eval_return": mean_return}


def train_atari(
    game: str,
    num_envs: int,
    warm_up_steps: int,
    timed_steps: int,
    device: str,
    use_quantiles: bool,
    batch_size: int,
) -> Result:
    """Train the Nature CNN. Return `steps_per_second` and the replay buffer's `bytes_per_step`."""
    # With a GPU, the cores are free to run emulators. Without one, the updates occupy them.
    vec_env_class = SubprocVecEnv if device == "cuda" else None
    env_id = f"ale_py:{game.title()}NoFrameskip-v4"
    envs = make_atari_env(env_id, n_envs=num_envs, seed=0, vec_env_cls=vec_env_class)
    model = _import_algorithm(use_quantiles)(
        "CnnPolicy",
        VecFrameStack(envs, n_stack=4),
        buffer_size=ATARI_BUFFER_SIZE,
        learning_starts=warm_up_steps // 2,
        batch_size=batch_size,
        train_freq=max(1, batch_size // ATARI_SAMPLES_PER_STEP // num_envs),
        gradient_steps=max(1, ATARI_SAMPLES_PER_STEP * num_envs // batch_size),
        target_update_interval=1000,
        exploration_fraction=1e-6,
        exploration_final_eps=0.01,
        seed=0,
        device=device,
    )
    model.learn(warm_up_steps)
    start_step = model.num_timesteps
    start_time = perf_counter()
    model.learn(timed_steps, reset_num_timesteps=False)
    steps_per_second = (model.num_timesteps - start_step) / (perf_counter() - start_time)
    envs.close()
    buffer_attributes = vars(model.replay_buffer).values()
    buffer_bytes = sum(value.nbytes for value in buffer_attributes if isinstance(value, np.ndarray))
    return {
        "steps_per_second": steps_per_second,
        "bytes_per_step": buffer_bytes / ATARI_BUFFER_SIZE,
    }


def _import_algorithm(use_quantiles: bool) -> type[DQN]:
    """Return DQN, or QRDQN from the optional sb3-contrib, which takes the same arguments."""
    return import_module("sb3_contrib").QRDQN if use_quantiles else DQN
