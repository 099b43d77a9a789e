"""Running one episode in each sub-environment of a vector environment."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from dqn.core.loop import Actor, generate_steps
from dqn.core.step import count_finished_episodes
from dqn.core.vector_env import VectorEnv


class EpisodeResults(NamedTuple):
    """Each field has one entry per episode."""

    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray
    unfinished: np.ndarray  # whether the episode was still running at the step limit
    successes: np.ndarray  # 1, 0 or, if the environment reported neither, NaN


def collect_episodes(
    actor: Actor, envs: VectorEnv, row_count: int, max_steps: int
) -> EpisodeResults:
    """Step `envs` until each sub-environment (row) has ended its episode, or for `max_steps`."""
    returns = np.zeros(row_count)
    lengths = np.zeros(row_count, np.int64)
    terminated = np.zeros(row_count, np.bool_)
    successes = np.full(row_count, np.nan)
    is_running = np.ones(row_count, np.bool_)
    stepped_rows: slice | np.ndarray = slice(None)  # the rows that `step` contains
    for step in islice(generate_steps(actor, envs, reset_seed=None), max_steps):
        returns[stepped_rows] += step.reported_rewards * is_running[stepped_rows]
        lengths += is_running
        if count_finished_episodes(step.terminated, step.truncated):
            is_ending = is_running[stepped_rows] & (step.terminated | step.truncated)
            terminated[stepped_rows] |= step.terminated & is_ending
            if step.successes is not None:
                successes[stepped_rows] = np.where(
                    is_ending, step.successes, successes[stepped_rows]
                )
            is_running[stepped_rows] &= ~is_ending
            if not is_running.any():
                break
            if envs.select_envs(is_running[stepped_rows]):
                stepped_rows = is_running.copy()
    return EpisodeResults(returns, lengths, terminated, is_running, successes)
