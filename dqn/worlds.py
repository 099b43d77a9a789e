"""Importing this module registers the built-in environments with Gymnasium, as `dqn/NAME-v0`."""

import gymnasium as gym

from dqn.config.catalog import read_entry
from dqn.core.validation import build_settings
from dqn.envs.settings import GridSettings

_GRID_ENTRY_POINT = "dqn.envs.builtin.grid:GridWorld"


def _register_catalog_grid(env_id: str, catalog_name: str) -> None:
    """Register the grid world of configs/env/`catalog_name`.yaml as `env_id`."""
    kwargs = read_entry("env", catalog_name)["defaults"]["env"]
    time_limit = build_settings(GridSettings, kwargs).time_limit
    gym.register(env_id, _GRID_ENTRY_POINT, max_episode_steps=time_limit, kwargs=kwargs)


gym.register("dqn/Grid-v0", _GRID_ENTRY_POINT)
gym.register("dqn/MaximizationBias-v0", "dqn.envs.builtin.maximization_bias:MaximizationBias")
_register_catalog_grid("dqn/Maze-v0", "maze")
_register_catalog_grid("dqn/Cliff-v0", "cliff")
