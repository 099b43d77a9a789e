"""The training loop, which steps the agent and environments and calls the hooks between steps."""

import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from time import perf_counter

from dqn.config.schema import Config
from dqn.core.agent import Agent, check_step_count
from dqn.core.capabilities import check_divergence
from dqn.core.loop import generate_steps
from dqn.core.rng import create_run_seeds, derive_seed, fork_global_generators
from dqn.core.spaces import Masks, Observations
from dqn.core.state import SavedState, State, Stateful
from dqn.core.step import Step
from dqn.core.vector_env import VectorEnv
from dqn.envs.spec import EnvSpec
from dqn.training.episode_statistics import EpisodeStatistics
from dqn.training.hooks.base import Hook
from dqn.training.intervals import Threshold, compute_next_threshold
from dqn.training.signals import SignalHandler
from dqn.training.state import TrainingState
from dqn.utils.errors import UsageError, create_divergence_error
from dqn.utils.tracked_directory import TrackedDirectory

LOG_STEPS_PER_RUN = 100
EVALUATIONS_PER_RUN = 10
MAX_SECONDS_BETWEEN_PAUSES = 0.25
MAX_FIRST_EPISODE_STEPS = 100_000  # if neither total_steps nor a time limit bounds the run


class Trainer(Stateful):
    """Trains `agent` on `envs` until the budget is exhausted. A checkpoint's root object."""

    def __init__(
        self,
        config: Config,
        agent: Agent,
        envs: VectorEnv,
        env_spec: EnvSpec,
        run_directory: TrackedDirectory,
        hooks: Sequence[Hook],
        signal_handler: SignalHandler,
    ) -> None:
        self.config = config
        self.agent = agent
        self.envs = envs
        self.env_spec = env_spec
        self._run_directory = run_directory
        self.hooks = hooks
        self.state = TrainingState(EpisodeStatistics(config.run.num_envs))
        self._signal_handler = signal_handler
        self._is_restored = False
        self.has_env_changed = False  # since the checkpoint, whose episodes then cannot continue

    @property
    def run_directory(self) -> Path:
        """The current path of the run directory, which the user may rename during training."""
        return self._run_directory.path

    @property
    def episodes(self) -> int:
        """The number of episodes that the environments have finished.

        `agent.episodes` differs if a subclass changes `terminated` before `super().observe`.
        """
        return self.state.episode_statistics.finished_count

    @property
    def is_finished(self) -> bool:
        """Whether the budget is exhausted, or a callback has stopped the run."""
        fraction = self.config.run.budget.compute_fraction(self.agent.steps, self.episodes)
        return self.state.stopped_early or fraction >= 1

    def train(self) -> None:
        """Run to the end. If an error or a signal stops the run, the hooks can save it first."""
        signal_handler = self._signal_handler
        signal_handler.is_deferring = True
        with ExitStack() as exit_stack:
            for hook in self.hooks:
                hook.on_training_start(self, exit_stack)
            try:
                self._run_until_finished()
                for hook in self.hooks:
                    hook.on_training_end(self)
            except BaseException as error:
                is_between_steps = signal_handler.raised_at_safe_point or self.envs.has_failed
                for hook in self.hooks:
                    hook.on_error(self, error, is_between_steps)
                raise
            signal_handler.is_deferring = False
            for hook in self.hooks:
                hook.on_results_saved(self)

    def are_envs_ready_to_suspend(self) -> bool:
        """Return whether a hook may call `suspend_envs` now."""
        return self.is_finished or self.envs.is_ready_to_suspend()

    @contextmanager
    def suspend_envs(self) -> Iterator[None]:
        """Return a context in which a hook may run episodes, even on the training environment."""
        with self.envs.suspend():
            yield
        if self.is_finished:
            return
        seed = derive_seed(create_run_seeds(self.config.run.seed).envs, self.agent.steps)
        observations, masks = self.envs.get_next_step_observations()
        with fork_global_generators(seed):
            has_continued = self.envs.continue_episodes(seed)
        if not has_continued:
            self._truncate_episodes(observations, masks)

    def check_divergence(self) -> None:
        """Raise `DivergenceError` if the agent has diverged, so that it is not logged or saved."""
        loss = self.state.metrics.get("train/loss", 0.0)
        if not math.isfinite(loss):
            raise create_divergence_error(f"the loss is {loss}")
        check_divergence(self.agent, self.envs.observations)

    def get_state(self) -> State:
        observations, masks = self.envs.get_next_step_observations()
        return {
            "model_checksum": self._compute_model_checksum(),
            "agent": self.agent,
            "training_state": self.state,
            "observations": observations,
            "masks": masks,
            "has_env_state": self.envs.is_restorable,
            "envs": self.envs if self.envs.is_restorable else None,
            "env_snapshot": self.envs.create_snapshot(),
            **{hook.state_key: hook for hook in self.hooks if hook.state_key},
        }

    def set_state(self, state: SavedState) -> None:
        """Load a checkpoint. The environments must already have been reset."""
        checksums = (None, self._compute_model_checksum())
        is_checked = self.config.env_source == "factory" and not self.has_env_changed
        if is_checked and state["model_checksum"] not in checksums:
            raise UsageError(
                "The transitions or rewards of the environment passed as env= differ from those "
                "of the saved run."
            )
        state.restore("agent", self.agent)
        state.restore("training_state", self.state)
        for hook in self.hooks:
            if hook.state_key:
                state.restore(hook.state_key, hook)
        if not self._restore_envs(state):
            self._truncate_episodes(state["observations"], state["masks"])
            self.state.restart_steps.append(self.agent.steps)
        self._is_restored = True

    def _restore_envs(self, state: SavedState) -> bool:
        """Continue the saved episodes, and return whether that was possible."""
        if self.envs.is_restorable and state["has_env_state"]:
            state.restore("envs", self.envs)
            return True
        if self.has_env_changed or (snapshot := state["env_snapshot"]) is None:
            return False
        seed = derive_seed(create_run_seeds(self.config.run.seed).envs, self.agent.steps)
        return self.envs.load_snapshot(snapshot, state["observations"], state["masks"], seed)

    def _truncate_episodes(self, observations: Observations, masks: Masks) -> None:
        self.agent.cut_off(observations, masks)
        self.state.episode_statistics.discard_current_episodes()

    def _run_until_finished(self) -> None:
        state, allow_interrupt = self.state, self._signal_handler.allow_interrupt
        reset_seed = None if self._is_restored else create_run_seeds(self.config.run.seed).envs
        steps = generate_steps(self.agent, self.envs, reset_seed)
        while state.log_pending or not self.is_finished:
            if not state.log_pending:
                self._collect_steps(steps)
            if state.log_pending:
                with allow_interrupt():
                    self._measure_log_step()
                for hook in self.hooks:
                    hook.on_log(self)
                state.log_pending = state.evaluation_pending = False
            with allow_interrupt():
                for hook in self.hooks:
                    hook.on_progress(self)
            for hook in self.hooks:
                hook.on_pause(self)
        if state.evaluation is None:  # resumed from a checkpoint after the last log step
            with allow_interrupt():
                for hook in self.hooks:
                    hook.on_final_measure(self)

    def _collect_steps(self, steps: Iterator[Step]) -> None:
        """Take steps until a log step is due, a hook's deadline passes or a signal arrives."""
        run, agent, state = self.config.run, self.agent, self.state
        next_evaluation = self._compute_threshold(run.eval.interval, EVALUATIONS_PER_RUN)
        next_log = self._compute_threshold(run.log_interval, LOG_STEPS_PER_RUN)
        max_steps = min(next_log.steps, next_evaluation.steps)
        max_episodes = min(next_log.episodes, next_evaluation.episodes)
        statistics, signal_handler = state.episode_statistics, self._signal_handler
        expected_steps = agent.steps
        state.evaluation = None

        start_time = perf_counter()
        hook_deadlines = [hook.deadline for hook in self.hooks]
        deadline = min([start_time + MAX_SECONDS_BETWEEN_PAUSES, *hook_deadlines])
        try:
            for step in steps:
                statistics.add_step(step)
                expected_steps += run.num_envs
                if (
                    expected_steps >= max_steps
                    or statistics.finished_count >= max_episodes
                    or (state.evaluation_deferred and self.envs.is_ready_to_suspend())
                ):
                    # This waits for a GPU's queued updates, so that train_seconds includes them.
                    state.metrics = agent.get_log_metrics()
                    state.log_pending = True
                    state.evaluation_pending = (
                        state.evaluation_deferred
                        or agent.steps >= next_evaluation.steps
                        or self.episodes >= next_evaluation.episodes
                    )
                    break
                if signal_handler.received_signal or perf_counter() > deadline:
                    break
        finally:
            state.train_seconds += perf_counter() - start_time
        check_step_count(agent, expected_steps)
        self._check_episodes_end()

    def _measure_log_step(self) -> None:
        state = self.state
        self.check_divergence()
        state.metrics |= state.episode_statistics.compute_metrics()
        state.metrics["time/fps"] = self.agent.steps / state.train_seconds
        for hook in self.hooks:
            hook.on_measure(self)
        if self.is_finished:
            for hook in self.hooks:
                hook.on_final_measure(self)

    def _compute_threshold(self, step_interval: int | None, events_per_run: int) -> Threshold:
        return compute_next_threshold(
            self.agent.steps, self.episodes, self.config.run.budget, step_interval, events_per_run
        )

    def _check_episodes_end(self) -> None:
        """Raise `UsageError` if only `total_episodes` bounds the run, and no episode ends."""
        if self.config.run.total_steps or self.env_spec.time_limit or self.episodes:
            return
        if self.state.episode_statistics.get_min_current_length() >= MAX_FIRST_EPISODE_STEPS:
            raise UsageError(
                f"No episode has ended in {MAX_FIRST_EPISODE_STEPS:,} steps, so total_episodes may "
                "never be reached. Use total_steps, or give the environment a time limit."
            )

    def _compute_model_checksum(self) -> list[int] | None:
        """Return checksums of a factory's finite MDP, which the config does not identify."""
        model = self.env_spec.model
        if model is None or self.config.env_source != "factory":
            return None
        return [zlib.crc32(array.tobytes()) for array in model]
