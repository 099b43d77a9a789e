"""Environments as users write them: in their own units, and with no preset."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

UNITS_PER_LOT = 100
MAX_STOCK_LOTS = 30
LOTS_PER_ORDER_STEP = 2
MEAN_DEMAND_LOTS_BY_WEEKDAY = (3, 3, 4, 4, 6, 8, 2)
DAYS_PER_EPISODE = 56
INITIAL_STOCK_LOTS = 8
# In euros per lot, except for the fixed cost of an order.
SALE_PRICE, PURCHASE_PRICE, ORDER_COST, HOLDING_COST, SHORTAGE_COST = 1200, 700, 1500, 60, 300
INVENTORY_OPTIMAL_RETURN = 61_800  # by dynamic programming


class InventoryEnv(gym.Env[np.ndarray, Any]):
    """Orders arrive after a day, demand is Poisson by weekday, and unmet demand is lost.

    The observation is the stock, the units on order, the weekday and the day's expected demand.
    """

    def __init__(self) -> None:
        self.observation_space = Box(0, np.array([3000, 2000, 6, 800], np.float32))
        self.action_space = Discrete(11)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._day = 0
        self._stock_lots = INITIAL_STOCK_LOTS
        self._ordered_lots = 0
        return self._observe_state(), {}

    def step(self, action: int) -> Any:
        demand_lots = self.np_random.poisson(MEAN_DEMAND_LOTS_BY_WEEKDAY[self._day % 7])
        sold_lots = min(demand_lots, self._stock_lots)
        remaining_lots = self._stock_lots - sold_lots
        new_order_lots = LOTS_PER_ORDER_STEP * int(action)
        profit = SALE_PRICE * sold_lots - HOLDING_COST * remaining_lots
        profit -= SHORTAGE_COST * (demand_lots - sold_lots)
        if new_order_lots:
            profit -= ORDER_COST + PURCHASE_PRICE * new_order_lots
        self._stock_lots = min(remaining_lots + self._ordered_lots, MAX_STOCK_LOTS)
        self._ordered_lots = new_order_lots
        self._day += 1
        return self._observe_state(), float(profit), False, self._day == DAYS_PER_EPISODE, {}

    def _observe_state(self) -> np.ndarray:
        weekday = self._day % 7
        lots = (self._stock_lots, self._ordered_lots, 0, MEAN_DEMAND_LOTS_BY_WEEKDAY[weekday])
        observation = UNITS_PER_LOT * np.array(lots, np.float32)
        observation[2] = weekday
        return observation


class ChangeUnits(gym.Wrapper[Any, Any, Any, Any]):
    """Multiplies the rewards, and maps each observation coordinate by a random affine function.

    The gains are from 0.01 to 1,000 with either sign, and the offsets are up to 100 gains.
    """

    def __init__(self, env: gym.Env[Any, Any], reward_scale: float, seed: int) -> None:
        super().__init__(env)
        shape = env.observation_space.shape
        generator = np.random.default_rng(seed)
        self.observation_space = Box(-np.inf, np.inf, shape, np.float32)
        self._reward_scale = reward_scale
        self._gains = generator.choice([-1, 1], shape) * 10 ** generator.uniform(-2, 3, shape)
        self._offsets = self._gains * generator.uniform(-100, 100, shape)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._convert_observation(observation), info

    def step(self, action: int) -> Any:
        observation, reward, *flags_and_info = self.env.step(action)
        scaled_reward = self._reward_scale * float(reward)
        return self._convert_observation(observation), scaled_reward, *flags_and_info

    def _convert_observation(self, observation: np.ndarray) -> np.ndarray:
        return (self._gains * observation + self._offsets).astype(np.float32)


class BsuiteEnv(gym.Env[np.ndarray, Any]):
    """The bsuite environment `bsuite_id`, such as "catch/0", with Gymnasium's API.

    The return of each finished episode is appended to `episode_returns`, if that is given.
    """

    def __init__(self, bsuite_id: str, episode_returns: list[float] | None = None) -> None:
        from bsuite import bsuite, sweep

        self._env = bsuite.load(bsuite_id.partition("/")[0], sweep.SETTINGS[bsuite_id])
        self._episode_returns = [] if episode_returns is None else episode_returns
        self.observation_space = Box(-np.inf, np.inf, self._env.observation_spec().shape)
        self.action_space = Discrete(self._env.action_spec().num_values)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:  # bsuite takes a seed only in its constructors
            getattr(self._env, "raw_env", self._env)._rng.seed(seed)
        self._return = 0.0
        return self._env.reset().observation.astype(np.float32), {}

    def step(self, action: int) -> Any:
        time_step = self._env.step(int(action))
        self._return += time_step.reward
        if time_step.last():
            self._episode_returns.append(self._return)
        observation = time_step.observation.astype(np.float32)
        return observation, float(time_step.reward), time_step.last(), False, {}
