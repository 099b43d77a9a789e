"""Assembling the agent, the environments and the hooks of a run, and training it."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Numba imports this slow module at its first kernel call, which would inflate train_seconds.
import numba.np.arraymath  # noqa: F401

from dqn.config.builders import create_agent
from dqn.config.schema import Config
from dqn.core.agent import Agent
from dqn.core.capabilities import allocate_training_resources
from dqn.core.raw_observation_agent import adapt_to_raw_observations
from dqn.core.rng import (
    create_run_seeds,
    derive_seed,
    fork_global_generators,
    seed_global_generators,
)
from dqn.core.wrapper_state import WrapperState
from dqn.envs.spec import EnvSpec
from dqn.evaluation.evaluator import Evaluator
from dqn.mdp.planner import Planner
from dqn.storage.checkpoint import restore_checkpoint
from dqn.storage.metadata import RunMetadata, encode_metadata
from dqn.storage.policy_file import serialize_policy
from dqn.storage.provenance import read_provenance, write_provenance
from dqn.storage.run_directory import CHECKPOINT_FILE, create_run_directory, mark_run_unfinished
from dqn.training.hooks.base import Hook
from dqn.training.hooks.callback import Callback, CallbackHook
from dqn.training.hooks.checkpoints import CheckpointManager
from dqn.training.hooks.evaluation import EvaluationHook
from dqn.training.hooks.metrics import MetricsWriter
from dqn.training.hooks.plots import PlotWriter
from dqn.training.hooks.progress import ProgressReporter
from dqn.training.hooks.summary import SummaryWriter
from dqn.training.hooks.videos import VideoWriter
from dqn.training.segments import create_segment
from dqn.training.signals import SignalHandler
from dqn.training.trainer import Trainer
from dqn.utils.tracked_directory import TrackedDirectory


@dataclass(frozen=True)
class Run:
    """The result of `train`.

    Attributes:
        summary: The content of summary.json.
        agent: The trained agent.
        dir: The absolute path of the run directory.
    """

    summary: dict[str, Any]
    agent: Agent
    dir: Path


def execute_run(
    config: Config,
    env_spec: EnvSpec,
    callback: Callback | None = None,
    resumed_directory: Path | None = None,
    checkpoint_metadata: RunMetadata | None = None,
) -> Run:
    """Train in a new run directory, or in `resumed_directory`, which the caller has locked.

    `checkpoint_metadata` is that of the directory's checkpoint, if it has one. `env_spec` is
    closed at the end.
    """
    # A resumed run starts from the same seed, so that constructors draw the same numbers.
    seed = derive_seed(create_run_seeds(config.run.seed).global_generators, 0)
    with closing(env_spec), fork_global_generators(seed):
        return _train_agent(config, env_spec, callback, resumed_directory, checkpoint_metadata)


def _train_agent(
    config: Config,
    env_spec: EnvSpec,
    callback: Callback | None,
    resumed_directory: Path | None,
    checkpoint_metadata: RunMetadata | None,
) -> Run:
    agent = create_agent(config, env_spec.spaces, config.run.device, env_spec.time_limit)
    if isinstance(agent, Planner):
        agent.set_model(env_spec.model, env_spec.reference_gamma)
    _check_outputs_can_be_written(config, agent, env_spec)
    start_step = checkpoint_metadata.steps if checkpoint_metadata else 0
    saved_segments = read_provenance(resumed_directory) if resumed_directory else []
    segments = [segment for segment in saved_segments if segment.step < start_step]
    segments.append(create_segment(config, env_spec, start_step))

    with (
        SignalHandler() as signal_handler,
        allocate_training_resources(agent),
        ExitStack() as stack,
    ):
        envs = stack.enter_context(closing(env_spec.create_vector_env(config.run.num_envs)))
        evaluation_seed = create_run_seeds(config.run.seed).evaluation
        evaluator = Evaluator(agent, env_spec, config.run.eval, evaluation_seed)
        stack.callback(evaluator.close)
        # The directory is created last, so that a rejected run writes no files.
        path = resumed_directory or stack.enter_context(create_run_directory(config))
        directory = stack.enter_context(closing(TrackedDirectory(path)))
        summary_writer = SummaryWriter(segments)
        hooks = _create_hooks(config, evaluator, directory, callback, summary_writer)
        trainer = Trainer(config, agent, envs, env_spec, directory, hooks, signal_handler)
        if checkpoint_metadata is not None:
            if len(segments) > 1:  # a run of format 1 has no earlier segment
                trainer.has_env_changed = not segments[-1].has_same_env(segments[-2])
            _restore_trainer(trainer, checkpoint_metadata)
        if resumed_directory is not None:  # only after the checkpoint has proved to be intact
            mark_run_unfinished(directory.path, config)
        write_provenance(directory.path, segments)
        trainer.train()
        policy = adapt_to_raw_observations(agent, envs.get_wrapper_state())
    return Run(summary_writer.summary, policy, directory.path.absolute())


def _check_outputs_can_be_written(config: Config, agent: Agent, env_spec: EnvSpec) -> None:
    """Raise now for an invalid `state_dict` or a missing renderer, and not after training."""
    serialize_policy(agent, encode_metadata(agent, config, WrapperState(), longest_episode=0))
    if config.run.record:
        env_spec.create_recorder("rgb_array").envs.close()


def _create_hooks(
    config: Config,
    evaluator: Evaluator,
    run_directory: TrackedDirectory,
    callback: Callback | None,
    summary_writer: SummaryWriter,
) -> list[Hook]:
    """Return the hooks of a run in the order in which they receive each event."""
    metrics_writer = MetricsWriter(run_directory)
    layout = evaluator.env_spec.layout if config.run.pictures else None
    hooks: list[Hook] = [EvaluationHook(evaluator)]
    if callback is not None:
        hooks.append(CallbackHook(callback))
    hooks += [
        CheckpointManager(run_directory.path),
        metrics_writer,
        PlotWriter(layout, evaluator.exact_evaluator, metrics_writer),
        VideoWriter(evaluator),
        summary_writer,
    ]
    if config.run.progress:
        hooks.append(ProgressReporter())
    return hooks


def _restore_trainer(trainer: Trainer, metadata: RunMetadata) -> None:
    # The reset comes first, so that an error of the environment is not attributed to the file.
    seeds = create_run_seeds(trainer.config.run.seed)
    seed_global_generators(derive_seed(seeds.global_generators, metadata.steps))
    trainer.envs.set_wrapper_state(metadata.wrapper_state, frozen=False)
    trainer.envs.reset(derive_seed(seeds.envs, metadata.steps))
    device = getattr(trainer.agent, "device", "cpu")  # a user's torch agent may have one too
    restore_checkpoint(trainer.run_directory / CHECKPOINT_FILE, trainer, device)
