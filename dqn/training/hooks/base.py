"""The interface between a `Trainer` and its hooks."""

import math
from contextlib import ExitStack
from typing import TYPE_CHECKING

from dqn.core.state import Stateful

if TYPE_CHECKING:
    from dqn.training.trainer import Trainer


class Hook(Stateful):
    """Receives the events of a run. Hooks are called in the order of `Trainer.hooks`.

    A signal can abort the events that are marked interruptible, so those must be safe to repeat in
    the resumed run. During the other events, signals are deferred.
    """

    state_key: str | None = None  # the checkpoint key of the hook's `get_state`; None if not saved
    deadline = math.inf  # the `perf_counter` time by which the hook needs an `on_pause` call

    def on_training_start(self, trainer: "Trainer", exit_stack: ExitStack) -> None:
        """Open resources on `exit_stack`. A resumed run has been restored by now."""

    def on_measure(self, trainer: "Trainer") -> None:
        """Add to or read `trainer.state.metrics` at a log step. Interruptible."""

    def on_final_measure(self, trainer: "Trainer") -> None:
        """Compute the final metrics, after the last `on_measure`. Interruptible."""

    def on_log(self, trainer: "Trainer") -> None:
        """Record the log step's metrics, which `on_measure` has computed."""

    def on_progress(self, trainer: "Trainer") -> None:
        """Report progress. Called several times a second. Interruptible."""

    def on_pause(self, trainer: "Trainer") -> None:
        """Called after `on_progress`, between two steps, when the run can be checkpointed."""

    def on_training_end(self, trainer: "Trainer") -> None:
        """Save the results of the finished run."""

    def on_results_saved(self, trainer: "Trainer") -> None:
        """Produce optional output after every hook's `on_training_end`. Interruptible."""

    def on_error(self, trainer: "Trainer", error: BaseException, is_between_steps: bool) -> None:
        """Handle the error or signal that stops the run, before it propagates.

        Unless `is_between_steps`, the agent and the environments may be in the middle of a step.
        """
