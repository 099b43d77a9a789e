"""Calling the user's function at each log step."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dqn.core.agent import Agent
from dqn.core.capabilities import expose_parameters
from dqn.training.hooks.base import Hook
from dqn.training.trainer import Trainer


@dataclass
class LogStep:
    """The argument of a callback.

    Attributes:
        steps: Environment steps so far, summed over all environments.
        episodes: Finished episodes so far.
        train_seconds: Wall time in the training loop so far.
        metrics: The logged values by TensorBoard tag. The `eval/` tags are present only at the log
            steps with an evaluation.
        agent: The agent that is being trained.
        dir: The run directory.
    """

    steps: int
    episodes: int
    train_seconds: float
    metrics: dict[str, float]
    agent: Agent
    dir: Path
    _is_stop_requested: bool = False

    def stop(self) -> None:
        """End the run at this log step, with its final evaluation, checkpoint and summary."""
        self._is_stop_requested = True


type Callback = Callable[[LogStep], object]


class CallbackHook(Hook):
    """Calls `callback` once the metrics of a log step are complete."""

    def __init__(self, callback: Callback) -> None:
        self._callback = callback

    def on_measure(self, trainer: Trainer) -> None:
        agent, state = trainer.agent, trainer.state
        log_step = LogStep(
            steps=agent.steps,
            episodes=trainer.episodes,
            train_seconds=state.train_seconds,
            metrics=dict(state.metrics),
            agent=agent,
            dir=trainer.run_directory,
        )
        with expose_parameters(agent):
            self._callback(log_step)
        if log_step._is_stop_requested and not trainer.is_finished:
            state.stopped_early = True
