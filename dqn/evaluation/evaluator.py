"""Evaluating the greedy policy by rollouts and, given a transition model, exactly."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from dqn.config.schema import EvalSettings
from dqn.core.agent import Agent
from dqn.core.rng import create_run_seeds, derive_seed, fork_global_generators
from dqn.core.vector_env import VectorEnv
from dqn.core.wrapper_state import WrapperState
from dqn.envs.spec import EnvOrFactory, EnvSpec
from dqn.evaluation.episodes import EpisodeResults, collect_episodes
from dqn.evaluation.greedy_policy import GreedyPolicy
from dqn.evaluation.step_limit import PROBE_STEP_LIMIT, has_fixed_step_limit, select_step_limit
from dqn.storage.import_policy import Allow
from dqn.storage.saved_run import open_saved_run
from dqn.utils.arithmetic import divide_rounding_up
from dqn.utils.files import PathLike

MAX_NUM_ENVS = 32
MAX_NUM_ENVS_WITH_MODEL = 4096  # these environments are cheap: one array row each


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`. Returns are undiscounted sums of the environment's rewards.

    Attributes:
        returns: The return of each episode, as a float64 array.
        lengths: The number of steps of each episode, as an int64 array.
        capped: The number of episodes that were truncated, by the environment or at `max_steps`,
            before they terminated.
        exact_return: The expected return of the greedy policy, computed from the environment's
            model. It is None if the environment has no model.
        optimal_return: The expected return of the optimal policy, or None without a model.
        unfinished: The number of episodes that the environment had not ended at `max_steps`. Their
            returns are incomplete.
        max_steps: The step limit of each episode: `eval.max_steps`, or its default.
        success_rate: The mean of `info["is_success"]` at the ends of the episodes, or None if the
            environment does not report it.
    """

    returns: np.ndarray
    lengths: np.ndarray
    capped: int
    exact_return: float | None
    optimal_return: float | None
    unfinished: int
    max_steps: int
    success_rate: float | None

    @property
    def mean_return(self) -> float:
        """The mean of `returns`."""
        return float(self.returns.mean())


class Evaluator:
    """Evaluates an agent with RNGs separate from training's. Its envs stay open until `close`."""

    def __init__(
        self, agent: Agent, env_spec: EnvSpec, settings: EvalSettings, seed: np.random.SeedSequence
    ) -> None:
        self.agent = agent
        self.env_spec = env_spec
        self.settings = settings
        self.seed = seed
        self.exact_evaluator = env_spec.create_exact_evaluator(agent)
        # Episodes are split into equal rounds with one seed each, independently of `_num_envs`.
        max_round_size = MAX_NUM_ENVS_WITH_MODEL if self.exact_evaluator else MAX_NUM_ENVS
        round_count = divide_rounding_up(settings.episodes, max_round_size)
        self._round_size = divide_rounding_up(settings.episodes, round_count)
        self._num_envs = min(self._round_size, env_spec.max_num_envs or self._round_size)
        self._envs: VectorEnv | None = None
        self._probe_length: int | None = None

    def evaluate(self, wrapper_state: WrapperState, longest_episode: int) -> Evaluation:
        """Evaluate the agent's current greedy policy. Every call uses the same seeds.

        Args:
            wrapper_state: The training wrappers' state, such as their normalization statistics.
            longest_episode: The length of the longest training episode that ended, or 0.
        """
        with fork_global_generators(self.seed):
            envs = self._get_or_create_envs()
            if not longest_episode and not has_fixed_step_limit(self.settings, self.env_spec):
                envs.set_wrapper_state(wrapper_state, frozen=True)
                longest_episode = self._probe_episode_length(envs)
        max_steps = select_step_limit(self.settings, self.env_spec, longest_episode)
        with fork_global_generators(self.seed):
            envs.set_wrapper_state(wrapper_state, frozen=True)
            results = self._run_episodes(envs, max_steps)

        exact_evaluator = self.exact_evaluator
        has_successes = not np.isnan(results.successes).all()
        return Evaluation(
            returns=results.returns,
            lengths=results.lengths,
            capped=int((~results.terminated).sum()),
            exact_return=exact_evaluator.compute_exact_return() if exact_evaluator else None,
            optimal_return=exact_evaluator.optimal_return if exact_evaluator else None,
            unfinished=int(results.unfinished.sum()),
            max_steps=max_steps,
            success_rate=float(np.nanmean(results.successes)) if has_successes else None,
        )

    def close(self) -> None:
        """Close the environments."""
        if self._envs is not None:
            self._envs.close()

    def _get_or_create_envs(self) -> VectorEnv:
        if self._envs is None:
            create_envs = self.env_spec.create_evaluation_env or self.env_spec.create_vector_env
            self._envs = create_envs(self._num_envs)
        return self._envs

    def _create_policy(self) -> GreedyPolicy:
        return GreedyPolicy(self.agent, self.settings.epsilon, derive_seed(self.seed, 0))

    def _probe_episode_length(self, envs: VectorEnv) -> int:
        """Return the cached length of one probe episode, or 0 if it exceeds `PROBE_STEP_LIMIT`."""
        if self._probe_length is None:
            row_count = envs.start_evaluation_episodes(self.seed, range(1))
            results = collect_episodes(self._create_policy(), envs, row_count, PROBE_STEP_LIMIT)
            self._probe_length = int(results.lengths.max(initial=0, where=~results.unfinished))
        return self._probe_length

    def _run_episodes(self, envs: VectorEnv, max_steps: int) -> EpisodeResults:
        """Run `settings.episodes` episodes, in batches of one episode per environment.

        Taking the first episodes that finish would bias the result toward short ones.
        """
        policy = self._create_policy()
        batches = []
        round_starts = range(0, self.settings.episodes, self._round_size)
        for round_index, round_start in enumerate(round_starts):
            seed = derive_seed(self.seed, 1 + round_index)
            episode_indices = range(min(self._round_size, self.settings.episodes - round_start))
            for start in episode_indices[:: self._num_envs]:
                indices = episode_indices[start : start + self._num_envs]
                row_count = envs.start_evaluation_episodes(seed, indices)
                results = collect_episodes(policy, envs, row_count, max_steps)
                batches.append([array[: len(indices)] for array in results])
        return EpisodeResults(*map(np.concatenate, zip(*batches, strict=True)))


def evaluate(
    path: PathLike,
    *,
    factory: EnvOrFactory | None = None,
    allow: Allow = (),
    device: str = "auto",
    **overrides: object,
) -> Evaluation:
    """Evaluate the greedy policy of a saved agent.

    Without overrides, this uses the episodes and seeds of the run's final evaluation.

    Args:
        path: A run directory, or a policy file in one, such as `best.safetensors`.
        factory: An environment, or a function that creates one. It is required if the run was
            trained with either, unless `env.id` is overridden.
        allow: The modules that the run may import for its components or its environment, as a
            list or a comma-separated string. By default it imports none.
        device: The device of a network: "auto", "cpu", "cuda", "cuda:N" or "mps".
        **overrides: New values for `seed` and for the sections `eval` and `env`, such as
            `eval={"episodes": 100}`. The observation and action spaces must not change.

    Returns:
        An `Evaluation` with the return and the length of each episode.

    Raises:
        UsageError: The run cannot be loaded, or an override is invalid.
    """
    agent, config, env_spec, metadata = open_saved_run(path, factory, allow, device, overrides)
    seed = create_run_seeds(config.run.seed).evaluation
    with closing(env_spec), closing(Evaluator(agent, env_spec, config.run.eval, seed)) as evaluator:
        return evaluator.evaluate(metadata.wrapper_state, metadata.longest_episode)
