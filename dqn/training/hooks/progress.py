"""The terminal output of a run: its first line, its progress bar and its results."""

from contextlib import ExitStack

from dqn.core.capabilities import get_agent_info
from dqn.evaluation.formatting import format_evaluation
from dqn.mdp.fixed_points import uses_munchausen
from dqn.storage.run_directory import BEST_POLICY_FILE
from dqn.training.commands import list_follow_up_commands
from dqn.training.hooks.base import Hook
from dqn.training.trainer import Trainer
from dqn.utils.formatting import format_count, format_rows
from dqn.utils.progress_bar import ProgressBar, get_refresh_interval

MEDIA_SUFFIXES = (".png", ".gif", ".mp4")
LABELS_BY_TAG = {
    "rollout/ep_rew_mean": "return",
    "eval/mean_reward": "eval",
    "exact/return": "exact",
}
BAR_FORMAT = (
    "{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}{postfix}, {rate_noinv_fmt}, {remaining} left"
)


class ProgressReporter(Hook):
    """Prints a run's progress. It is the last hook, so that it can list the others' files."""

    def __init__(self) -> None:
        self._latest_values: dict[str, float] = {}  # keyed by the values of LABELS_BY_TAG

    def on_training_start(self, trainer: Trainer, exit_stack: ExitStack) -> None:
        print(_format_first_line(trainer), flush=True)
        run = trainer.config.run
        self._bar = ProgressBar(
            total=run.total_steps or run.total_episodes,
            initial=_get_completed_count(trainer),
            unit=" steps" if run.total_steps else " episodes",
            unit_scale=True,
            dynamic_ncols=True,
            bar_format=BAR_FORMAT,
            miniters=1,
            mininterval=get_refresh_interval(),
        )
        exit_stack.callback(self._bar.close)

    def on_progress(self, trainer: Trainer) -> None:
        metrics = trainer.state.metrics | trainer.state.episode_statistics.compute_metrics()
        for tag, label in LABELS_BY_TAG.items():
            if tag in metrics:
                self._latest_values[label] = metrics[tag]
        texts = [f"{label} {value:.2f}" for label, value in self._latest_values.items()]
        self._bar.set_postfix_str(", ".join(texts), refresh=False)
        self._bar.update(min(_get_completed_count(trainer), self._bar.total) - self._bar.n)

    def on_results_saved(self, trainer: Trainer) -> None:
        self._bar.close()
        commands = list_follow_up_commands(trainer.config, trainer.run_directory)
        lines = ["", format_rows(_list_result_rows(trainer)), "", "Try next:"]
        lines += [f"  {command}" for command in commands]
        print("\n".join(lines), flush=True)


def _get_completed_count(trainer: Trainer) -> int:
    """Return the step count, or the episode count if only `total_episodes` is set."""
    return trainer.agent.steps if trainer.config.run.total_steps else trainer.episodes


def _format_first_line(trainer: Trainer) -> str:
    config, steps = trainer.config, trainer.agent.steps
    agent_info = get_agent_info(trainer.agent)
    line = f"{'Resuming' if steps else 'Training'} {config.agent_name}"
    if agent_info.description:
        line += f" ({agent_info.description})"
    line += f" on {config.env_label}, on {agent_info.device_name}"
    if config.run.device == "auto":
        line += " (chosen by device=auto)"
    if steps:
        line += f", from step {steps:,}"
    return line


def _list_result_rows(trainer: Trainer) -> dict[str, str]:
    state, steps = trainer.state, trainer.agent.steps
    assert state.evaluation is not None
    speed = f"{steps / state.train_seconds:,.0f} steps/s"
    rows = {"Trained": f"{format_count(steps, 'step')} in {state.train_seconds:,.2f} s ({speed})"}
    rows |= format_evaluation(state.evaluation)
    if state.steps_to_optimal is not None:
        step_count = format_count(state.steps_to_optimal, "step")
        rows["First optimal"] = f"after {step_count}, {state.seconds_to_optimal:.2f} s"
    if "exact/overestimation" in state.metrics and uses_munchausen(trainer.config.agent):
        rows["Q errors"] = "are relative to the Munchausen fixed point, which is not Q*"
    if state.best_return > state.evaluation.mean_return:
        best_result = f"{state.best_return:.2f} at step {state.best_steps:,}"
        rows["Best return"] = f"{best_result}, saved as {BEST_POLICY_FILE}"
    if state.is_worse_than_best():
        best_path = trainer.run_directory / BEST_POLICY_FILE
        rows["Warning"] = f"the final policy is clearly worse than the best one; use {best_path}"
    rows["Saved in"] = str(trainer.run_directory)
    paths = trainer.run_directory.iterdir()
    if media_names := sorted(path.name for path in paths if path.suffix in MEDIA_SUFFIXES):
        rows["Plots, videos"] = ", ".join(media_names)
    return rows
