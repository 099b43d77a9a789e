"""The length of a run."""

from typing import NamedTuple


class Budget(NamedTuple):
    """A run ends when it reaches `total_steps` or `total_episodes`. None means no limit."""

    total_steps: int | None = None
    total_episodes: int | None = None

    def compute_fraction(self, steps: int, episodes: int) -> float:
        """Return the fraction of the budget that is used, which is 1 or more at the end."""
        step_fraction = steps / self.total_steps if self.total_steps else 0.0
        episode_fraction = episodes / self.total_episodes if self.total_episodes else 0.0
        return max(step_fraction, episode_fraction)
