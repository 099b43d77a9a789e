"""Saving a run: periodically, at its end, after an error, and after its best evaluation."""

from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

import numpy as np

from dqn.core.wrapper_state import WrapperState
from dqn.storage.checkpoint import write_checkpoint
from dqn.storage.metadata import RunMetadata, encode_metadata
from dqn.storage.policy_file import read_policy, write_policy
from dqn.storage.run_directory import BEST_POLICY_FILE, CHECKPOINT_FILE, POLICY_FILE
from dqn.training.commands import format_resume_command
from dqn.training.hooks.base import Hook
from dqn.training.trainer import Trainer
from dqn.utils.errors import DivergenceError, UsageError

MIN_SAVE_INTERVAL_SECONDS = 60.0
MAX_SAVE_TIME_FRACTION = 0.01


class CheckpointManager(Hook):
    """Writes checkpoint.zip, agent.safetensors and best.safetensors in `run_directory`."""

    def __init__(self, run_directory: Path) -> None:
        self.checkpoint_steps = 0  # the step of the latest checkpoint
        self._wrapper_state = WrapperState()
        # This is read here so that a corrupted file is reported before the directory is modified.
        self._best_policy = _read_best_policy_metadata(run_directory / BEST_POLICY_FILE)

    def on_training_start(self, trainer: Trainer, exit_stack: ExitStack) -> None:
        self.checkpoint_steps = trainer.agent.steps
        self._wrapper_state = trainer.envs.get_wrapper_state()
        if self._best_policy is not None:  # best.safetensors may be newer than the checkpoint
            trainer.state.best_return = self._best_policy.eval_return
            trainer.state.best_steps = self._best_policy.steps
        self._schedule_next_save(trainer, last_save_seconds=0)

    def on_log(self, trainer: Trainer) -> None:
        """Save the best policy. On equal returns, the later policy replaces the earlier one."""
        state = trainer.state
        if state.evaluation is None or not state.evaluation.mean_return >= state.best_return:
            return
        start_time = perf_counter()
        metadata = self._encode_metadata(trainer) | {"eval_return": state.evaluation.mean_return}
        write_policy(trainer.run_directory / BEST_POLICY_FILE, trainer.agent, metadata)
        state.best_return = state.evaluation.mean_return
        state.best_steps = trainer.agent.steps
        state.save_seconds += perf_counter() - start_time

    def on_pause(self, trainer: Trainer) -> None:
        if perf_counter() > self.deadline and not trainer.is_finished:
            self._save_run(trainer)

    def on_training_end(self, trainer: Trainer) -> None:
        self._save_run(trainer)

    def on_error(self, trainer: Trainer, error: BaseException, is_between_steps: bool) -> None:
        """Save what is still valid, and add a note to `error` that says how to resume."""
        steps, directory = trainer.agent.steps, trainer.run_directory
        note = f"Stopped at step {steps:,}."
        try:
            if steps and not isinstance(error, DivergenceError):
                self._save_run(trainer, with_checkpoint=is_between_steps)
                note += f" The policy is in {directory}."
        except (Exception, KeyboardInterrupt) as save_error:  # must not replace `error`
            if str(save_error) != str(error):
                cause = save_error if isinstance(save_error, UsageError) else repr(save_error)
                note += f" Saving failed: {cause}"
        if self.checkpoint_steps:
            note += f"\nTo resume from step {self.checkpoint_steps:,}:"
            note += f"\n  {format_resume_command(trainer.config, directory)}"
        error.add_note(note)

    def _save_run(self, trainer: Trainer, with_checkpoint: bool = True) -> None:
        start_time = perf_counter()
        metadata = self._encode_metadata(trainer)
        trainer.check_divergence()
        if with_checkpoint and trainer.config.run.checkpoints:
            write_checkpoint(trainer.run_directory / CHECKPOINT_FILE, metadata, trainer)
            self.checkpoint_steps = trainer.agent.steps
        write_policy(trainer.run_directory / POLICY_FILE, trainer.agent, metadata)
        save_seconds = perf_counter() - start_time
        trainer.state.save_seconds += save_seconds
        self._schedule_next_save(trainer, save_seconds)

    def _encode_metadata(self, trainer: Trainer) -> dict[str, object]:
        # A NaN observation reaches the normalization wrappers before it is rejected.
        latest = trainer.envs.get_wrapper_state()
        if all(
            np.isfinite(value).all()
            for wrapper in latest.normalization_statistics
            for value in wrapper
        ):
            self._wrapper_state = latest
        longest_episode = trainer.state.episode_statistics.longest_length
        return encode_metadata(trainer.agent, trainer.config, self._wrapper_state, longest_episode)

    def _schedule_next_save(self, trainer: Trainer, last_save_seconds: float) -> None:
        default_interval = max(
            MIN_SAVE_INTERVAL_SECONDS, last_save_seconds / MAX_SAVE_TIME_FRACTION
        )
        self.deadline = perf_counter() + (trainer.config.run.checkpoint_seconds or default_interval)


def _read_best_policy_metadata(path: Path) -> RunMetadata | None:
    if not path.exists():
        return None
    try:
        return read_policy(path).metadata
    except UsageError as error:
        raise UsageError(f"{error} The run can be resumed if you delete that file.") from error
