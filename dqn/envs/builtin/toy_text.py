"""Reading the model, action masks and layout of grid worlds and Gymnasium's toy-text tasks.

Types are compared exactly, since a subclass may override `step` without updating the table `P`.
"""

import inspect
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import BlackjackEnv, CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from dqn.core.spaces import Masks
from dqn.envs.builtin.grid import GridWorld
from dqn.envs.builtin.grid_map import CLIFF
from dqn.envs.layout import StateLayout
from dqn.envs.wrapper_stack import list_layers
from dqn.mdp.model import FiniteMDP, convert_table_to_model
from dqn.utils.user_code import get_module_name

_DYNAMICS_PRESERVING_WRAPPERS = (OrderEnforcing, PassiveEnvChecker, TimeLimit)
_DYNAMICS_METHODS = {"step", "reset", "action_mask"}
_CLIFF_WALKING_ROWS = (
    "............",
    "............",
    "............",
    "SCCCCCCCCCCG",
)


def read_model(env: gym.Env[Any, Any]) -> FiniteMDP | None:
    """Return the model of `env`, or None if it is unknown or `env` could deviate from it."""
    base_env = _unwrap_if_unmodified(env)
    if type(base_env) is GridWorld:
        return base_env.model
    if type(base_env) not in (CliffWalkingEnv, FrozenLakeEnv, TaxiEnv):
        return None
    if getattr(base_env, "fickle_passenger", False):  # Taxi changes the destination inside `step`
        return None
    return convert_table_to_model(base_env.P, base_env.initial_state_distrib)


def read_action_masks(env: gym.Env[Any, Any]) -> Masks:
    """Return the action masks [state, action] of `env`, or None if they are unknown."""
    base_env = _unwrap_if_unmodified(env)
    if type(base_env) is not TaxiEnv:
        return None
    return np.array([base_env.action_mask(state) for state in base_env.P], np.bool_)


def read_layout(env: gym.Env[Any, Any]) -> StateLayout | None:
    """Return the layout of the states of `env`, or None if it is unknown."""
    base_env = _unwrap_if_unmodified(env)
    if type(base_env) is GridWorld:
        settings = base_env.settings
        labels = {symbol: _format_exit_label(reward) for symbol, reward in settings.exits.items()}
        return StateLayout("grid", settings.layout or (), labels | {CLIFF: "cliff"})
    if type(base_env) is FrozenLakeEnv:
        rows = tuple(row.tobytes().decode() for row in np.asarray(base_env.desc))
        return StateLayout("grid", rows, {"G": "goal", "H": "hole"}, actions=(3, 2, 1, 0))
    if type(base_env) is CliffWalkingEnv:
        return StateLayout("grid", _CLIFF_WALKING_ROWS, {"G": "goal", CLIFF: "cliff"})
    if type(base_env) is TaxiEnv:
        return StateLayout("taxi")
    if type(base_env) is BlackjackEnv:
        return StateLayout("blackjack")
    return None


def _format_exit_label(reward: float) -> str:
    label = f"{reward:+g}"
    return "exit" if label == "+0" else label


def _unwrap_if_unmodified(env: gym.Env[Any, Any]) -> Any:
    """Return the unwrapped environment, or None if a wrapper or a monkey patch may alter it."""
    layers = list_layers(env)
    *wrappers, base_env = layers
    if any(type(wrapper) not in _DYNAMICS_PRESERVING_WRAPPERS for wrapper in wrappers):
        return None
    return None if any(map(_is_patched, layers)) else base_env


def _is_patched(layer: object) -> bool:
    """Return whether a method of `layer` was replaced, on the instance or on one of its classes."""
    if not vars(layer).keys().isdisjoint(_DYNAMICS_METHODS):
        return True
    for cls in type(layer).__mro__:
        for name in vars(cls).keys() & _DYNAMICS_METHODS:
            method = vars(cls)[name]
            if not inspect.isfunction(method) or get_module_name(method) != cls.__module__:
                return True
    return False
