"""The returns and lengths of training episodes."""

from collections import deque

import numpy as np
from numba import njit

from dqn.core.state import SavedState, State, Stateful
from dqn.core.step import Step

WINDOW_EPISODES = 100  # for the rollout/* means, like Stable-Baselines3's stats_window_size
RETURN_COLUMN, LENGTH_COLUMN = 0, 1


class EpisodeStatistics(Stateful):
    """Tracks the current episode of each environment and the latest finished ones."""

    def __init__(self, num_envs: int) -> None:
        self.finished_count = 0
        self.longest_length = 0  # of the finished episodes
        self._current_episodes = np.zeros((num_envs, 2))
        self._recent_episodes = np.zeros((WINDOW_EPISODES, 2))  # a ring buffer
        self._recent_successes: deque[float] = deque(maxlen=WINDOW_EPISODES)

    def add_step(self, step: Step) -> None:
        """Add a step's rewards, and record the episodes that it finishes."""
        self.finished_count, self.longest_length = _add_step(
            self._current_episodes,
            self._recent_episodes,
            self.finished_count,
            self.longest_length,
            step.reported_rewards,
            step.terminated,
            step.truncated,
        )
        if step.successes is not None:
            self._recent_successes.extend(step.successes[~np.isnan(step.successes)].tolist())

    def discard_current_episodes(self) -> None:
        """Discard the unfinished episodes, which a resumed run cannot continue."""
        self._current_episodes[:] = 0

    def get_min_current_length(self) -> float:
        """Return the length of the shortest unfinished episode."""
        return self._current_episodes[:, LENGTH_COLUMN].min()

    def compute_metrics(self) -> dict[str, float]:
        """Return the `rollout/*` metrics: recent episodes' mean return, length and success."""
        if self.finished_count == 0:
            return {}
        means = self._recent_episodes[: self.finished_count].mean(axis=0).tolist()
        metrics = {
            "rollout/ep_rew_mean": means[RETURN_COLUMN],
            "rollout/ep_len_mean": means[LENGTH_COLUMN],
        }
        if self._recent_successes:
            metrics["rollout/success_rate"] = float(np.mean(self._recent_successes))
        return metrics

    def get_state(self) -> State:
        return {
            "finished_count": self.finished_count,
            "current_episodes": self._current_episodes,
            "recent_episodes": self._recent_episodes,
            "longest_length": self.longest_length,
            "recent_successes": list(self._recent_successes),
        }

    def set_state(self, state: SavedState) -> None:
        self.finished_count = state["finished_count"]
        state.restore("current_episodes", self._current_episodes)
        state.restore("recent_episodes", self._recent_episodes)
        self.longest_length = state["longest_length"]
        self._recent_successes.extend(state["recent_successes"])


@njit(cache=True, boundscheck=True)
def _add_step(
    current_episodes: np.ndarray,
    recent_episodes: np.ndarray,
    finished_count: int,
    longest_length: int,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> tuple[int, int]:
    """Update both arrays in place, and return the new `finished_count` and `longest_length`."""
    for env in range(len(rewards)):
        current_episodes[env, RETURN_COLUMN] += rewards[env]
        current_episodes[env, LENGTH_COLUMN] += 1
        if terminated[env] or truncated[env]:
            longest_length = max(longest_length, int(current_episodes[env, LENGTH_COLUMN]))
            row = finished_count % WINDOW_EPISODES
            for column in range(2):
                recent_episodes[row, column] = current_episodes[env, column]
                current_episodes[env, column] = 0.0
            finished_count += 1
    return finished_count, longest_length
