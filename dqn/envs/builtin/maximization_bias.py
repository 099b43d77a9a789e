"""The task that demonstrates maximization bias: Example 6.7 of Sutton and Barto (2018)."""

from typing import Any

import gymnasium as gym
from gymnasium.spaces import Discrete

START_STATE = 0
NOISY_STATE = 1


class MaximizationBias(gym.Env[int, int]):
    """In the start state, odd actions terminate with reward 0 and even ones go to the noisy state.

    There, every action terminates with a reward from N(-0.1, 1), so the odd actions are optimal.
    The fraction of episodes that visit the noisy state is the mean episode length minus 1.
    """

    def __init__(self) -> None:
        self.observation_space = Discrete(2)  # type: ignore[assignment]
        self.action_space = Discrete(10)  # type: ignore[assignment]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = START_STATE
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self.state == NOISY_STATE:
            return self.state, self.np_random.normal(-0.1, 1), True, False, {}
        terminated = bool(action % 2)
        self.state = START_STATE if terminated else NOISY_STATE
        return self.state, 0.0, terminated, False, {}
