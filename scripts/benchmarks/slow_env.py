"""Importing this module registers Slow-v0, a stand-in for a CPU-bound physics simulator."""

import time
from typing import Any

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

CPU_SECONDS_PER_STEP = 1e-3


class SlowCartPoleEnv(CartPoleEnv):
    """CartPole that busy-waits in every step."""

    def step(self, action: Any) -> Any:
        end_time = time.thread_time() + CPU_SECONDS_PER_STEP
        while time.thread_time() < end_time:
            pass
        return super().step(action)


gym.register("Slow-v0", f"{__name__}:SlowCartPoleEnv", max_episode_steps=500)
