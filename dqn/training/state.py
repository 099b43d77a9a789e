"""The state of a run that the trainer and its hooks share."""

import math
from dataclasses import dataclass, field

from dqn.core.state import SavedState, State, Stateful
from dqn.evaluation.evaluator import Evaluation
from dqn.training.episode_statistics import EpisodeStatistics

# A policy is clearly worse than the best one if the difference exceeds both of these.
MIN_STANDARD_ERRORS = 2.5
MIN_RELATIVE_DECLINE = 0.05


@dataclass
class TrainingState(Stateful):
    """A run's timers and metrics. The agent counts the steps and updates.

    A log step sets `log_pending`, calls `on_measure` and then calls `on_log`. `on_measure` can take
    minutes, so it is interruptible, and a resumed run with `log_pending` calls it again.
    """

    episode_statistics: EpisodeStatistics
    train_seconds: float = 0.0  # in the agent-environment loop only
    save_seconds: float = 0.0
    steps_to_optimal: int | None = None
    seconds_to_optimal: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)  # the latest log step's, keyed by tag
    log_pending: bool = False
    evaluation_pending: bool = False
    restart_steps: list[int] = field(default_factory=list)  # at which resuming restarted episodes

    # Checkpoints omit the fields below. The best return is read from best.safetensors.
    evaluation: Evaluation | None = None  # of the current weights
    evaluation_deferred: bool = False  # until an env shared with training ends its episode
    stopped_early: bool = False
    best_return: float = -math.inf
    best_steps: int = 0

    def is_worse_than_best(self) -> bool:
        """Return whether the current policy is below the best one by more than evaluation noise."""
        assert self.evaluation is not None
        returns = self.evaluation.returns
        difference = self.best_return - self.evaluation.mean_return
        standard_error = float(returns.std()) * math.sqrt(2 / len(returns))  # of the difference
        return difference > max(
            MIN_STANDARD_ERRORS * standard_error, MIN_RELATIVE_DECLINE * abs(self.best_return)
        )

    def get_state(self) -> State:
        return {
            "episode_statistics": self.episode_statistics,
            "train_seconds": self.train_seconds,
            "save_seconds": self.save_seconds,
            "steps_to_optimal": self.steps_to_optimal,
            "seconds_to_optimal": self.seconds_to_optimal,
            "metrics": self.metrics,
            "log_pending": self.log_pending,
            "evaluation_pending": self.evaluation_pending,
            "restart_steps": self.restart_steps,
        }

    def set_state(self, state: SavedState) -> None:
        state.restore("episode_statistics", self.episode_statistics)
        self.train_seconds = state["train_seconds"]
        self.save_seconds = state["save_seconds"]
        self.steps_to_optimal = state["steps_to_optimal"]
        self.seconds_to_optimal = state["seconds_to_optimal"]
        self.metrics = state["metrics"]
        self.log_pending = state["log_pending"]
        self.evaluation_pending = state["evaluation_pending"]
        self.restart_steps = state["restart_steps"]
