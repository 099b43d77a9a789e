"""Estimating the memory that a run needs, and whether it uses a GPU, before it starts."""

from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from dqn.config.algorithms import find_builtin_algorithm
from dqn.config.schema import Config
from dqn.envs.settings import GymSettings

if TYPE_CHECKING:
    from dqn.core.spaces import Spaces
    from dqn.envs.spec import EnvSpec

# The peak memory of a process without large arrays, from docs/benchmarks.md.
PROCESS_BYTES = 200_000_000
TORCH_PROCESS_BYTES = 800_000_000


class EnvProfile(NamedTuple):
    """What the estimate needs from a run's `EnvSpec`, which is too large to keep for every run."""

    spaces: "Spaces"
    memory_bytes: int  # of the environments for training and for evaluation


class RunResources(NamedTuple):
    """The resources that a run needs, apart from CPU cores."""

    process_bytes: int  # a worker keeps this memory between runs
    data_bytes: int  # the replay buffer and the environments
    accepts_any_gpu: bool  # whether it trains on the default GPU, if there is one

    @property
    def memory_bytes(self) -> int:
        """The run's peak host memory."""
        return self.process_bytes + self.data_bytes


def profile_env(config: Config, env_spec: "EnvSpec") -> EnvProfile:
    """Return the profile of `env_spec`. If a run copies the environment, one copy is measured."""
    # These import NumPy and Numba, and reporting an invalid sweep.* key does not need them.
    from dqn.core.rng import create_run_seeds, fork_global_generators
    from dqn.evaluation.evaluator import MAX_NUM_ENVS
    from dqn.utils.memory import MemoryMeter

    if not isinstance(config.env, GymSettings) or env_spec.model or env_spec.fixed_num_envs:
        return EnvProfile(env_spec.spaces, memory_bytes=0)
    num_envs = config.run.num_envs
    batch_sizes = (num_envs, min(num_envs, config.run.eval.episodes, MAX_NUM_ENVS))
    if config.env.workers:  # starting the processes to measure a copy would take seconds per run
        process_count = sum(min(config.env.workers, size) for size in batch_sizes)
        return EnvProfile(env_spec.spaces, process_count * PROCESS_BYTES)
    with fork_global_generators(create_run_seeds(config.run.seed).global_generators):
        meter = MemoryMeter()
        with closing(env_spec.create_vector_env(1)):
            return EnvProfile(env_spec.spaces, sum(batch_sizes) * meter.measure_growth())


def estimate_resources(
    config: Config, env_profile: EnvProfile, memory_gb: float | None = None
) -> RunResources:
    """Return the resources of a run. `memory_gb` replaces the estimate of its memory."""
    algorithm = find_builtin_algorithm(config.algorithm)
    is_network = algorithm is not None and algorithm.representation == "network"
    prefers_gpu = is_network and env_profile.spaces.observation_kind == "image"
    accepts_any_gpu = config.run.device == "cuda" or (config.run.device == "auto" and prefers_gpu)
    if memory_gb is not None:
        return RunResources(0, round(memory_gb * 1e9), accepts_any_gpu)
    data_bytes = env_profile.memory_bytes
    if algorithm is not None and algorithm.uses_replay:
        data_bytes += _compute_replay_bytes(config, env_profile.spaces)
    process_bytes = TORCH_PROCESS_BYTES if is_network else PROCESS_BYTES
    return RunResources(process_bytes, data_bytes, accepts_any_gpu)


def _compute_replay_bytes(config: Config, spaces: "Spaces") -> int:
    """Return the replay's size in host memory, where it is stored if the GPU has no room for it."""
    from dqn.deep.dqn import compute_replay_host_bytes, create_replay_spec  # imports torch

    spec = create_replay_spec(config.agent, spaces, config.run.num_envs, config.run.total_steps)
    return compute_replay_host_bytes(config.agent, spec, is_on_gpu=False)
