"""`dqn.check_agent`: training an agent on the probe tasks, to locate its first defect."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np

from dqn.config.builders import create_agent
from dqn.config.merge import apply_overrides, nest_keys
from dqn.config.resolve import DEFAULT_AGENT, resolve_config
from dqn.config.schema import Config
from dqn.core.agent import Agent, check_step_count
from dqn.core.capabilities import allocate_training_resources, get_value_scale
from dqn.core.loop import generate_steps
from dqn.core.rng import create_run_seeds
from dqn.diagnostics.probe_tasks import (
    RARE_REWARD,
    RARE_REWARD_PROBABILITY,
    Criterion,
    ObservationFormat,
    ProbeTask,
    create_probe_tasks,
)
from dqn.envs.spec import EnvSpec
from dqn.mdp.fixed_points import compute_fixed_point, read_objective
from dqn.mdp.planner import Planner
from dqn.mdp.solvers import compute_optimal_q_values
from dqn.storage.policy_file import get_policy_arrays
from dqn.utils.errors import LadderError, UsageError, create_unknown_name_error

GAMMA = 0.75
Q_VALUE_TOLERANCE = 0.05
DISTRIBUTION_TOLERANCE = 0.12  # on the Wasserstein distance divided by RARE_REWARD
QUANTILE_COUNT = 1000  # at which the distributions are compared
REPORTED_QUANTILE_COUNT = 8

# These settings make training fast. Each applies if the agent has a setting of that name, and none
# changes its extensions, head, torso or type of optimizer.
RUN_SETTINGS = {"total_steps": 8000, "num_envs": 32}
LEARNING_SETTINGS = {"gamma": GAMMA, "epsilon": 1.0, "learning_rate_decay": 1.0}
EPSILON_DECAY_SETTINGS = {
    "epsilon": None,
    "exploration_initial_eps": 1.0,
    "exploration_final_eps": 0.0,
    "exploration_fraction": 0.3,
    "buffer_size": 1500,
}
# Quantile regression needs a kappa far below the range of the normalized returns, which is 1.
DISTRIBUTION_SETTINGS = {"kappa": 0.1}
NETWORK_SETTINGS = {
    "hidden_sizes": [32],
    "batch_size": 64,
    "learning_starts": 320,
    "update_interval": 32,
    "target_update_interval": 128,
    "rollout_steps": 128,
}
NETWORK_LEARNING_RATES = {"discrete": 2e-2, "vector": 2e-2, "image": 2e-3}


class _ProbeResult(NamedTuple):
    error: float
    failure: str | None = None  # describes the error if it exceeds the tolerance


def check_agent(
    agent: str | type[Agent] | Mapping[str, Any] = DEFAULT_AGENT,
    observations: ObservationFormat = "discrete",
    **overrides: Any,
) -> dict[str, float]:
    """Train a new agent on each probe task, and compare what it learns with the exact solution.

    Args:
        agent: A name, class or dict of settings, as in `train`.
        observations: How the states are observed: `discrete`, `vector` or `image`.
        **overrides: Config keys, as in `train`. They override the settings of the probe suite.

    Returns:
        The error on each probe task, by name.

    Raises:
        LadderError: At the first probe task that fails.
    """
    if observations not in get_args(ObservationFormat):
        raise create_unknown_name_error(
            "value for observations:", observations, get_args(ObservationFormat)
        )
    user_overrides = nest_keys({"agent": agent, **overrides})
    if user_overrides["env"]:
        raise UsageError(
            "check_agent takes no env keys, since it trains on the probe tasks; "
            f"got env={user_overrides['env']}."
        )
    first_env_factory = partial(create_probe_tasks()[0].create_env, observations)
    first_config, first_spec = resolve_config(user_overrides | {"env": first_env_factory})
    first_spec.close()
    agent_settings = first_config.agent

    errors: dict[str, float] = {}
    for task in create_probe_tasks(n_steps=getattr(agent_settings, "n_steps", 1)):
        is_distributional = task.criterion is Criterion.RETURN_DISTRIBUTION
        probe_overrides = {"agent": _select_probe_settings(agent_settings, task, observations)}
        raw_config = apply_overrides(RUN_SETTINGS, probe_overrides, user_overrides)
        if is_distributional:
            raw_config["agent"].pop("clip_rewards", None)  # RARE_REWARD is above 1
        config, env_spec = resolve_config(
            raw_config | {"env": partial(task.create_env, observations)}, allow_unused=True
        )
        with closing(env_spec):
            probe_agent = create_agent(config, env_spec.spaces, config.run.device)
            state_observations = task.create_observations(observations)
            if is_distributional and probe_agent.return_distributions(state_observations) is None:
                continue
            _train_agent(probe_agent, task, config, env_spec)

        if is_distributional:
            result = _compare_distribution(probe_agent, state_observations)
        else:
            result = _compare_q_values(probe_agent, task, state_observations)
        if result.failure:
            raise _create_probe_error(task, result.failure, passed_count=len(errors))
        _check_state_dict(probe_agent, config, state_observations)
        errors[task.name] = result.error
    return errors


def _select_probe_settings(
    agent_settings: Any, task: ProbeTask, observation_format: ObservationFormat
) -> dict[str, object]:
    """Return the probe suite's values for the fields that the dataclass `agent_settings` has."""
    field_names = {field.name for field in fields(agent_settings)}
    values: dict[str, object] = dict(LEARNING_SETTINGS)
    if "hidden_sizes" in field_names:
        values |= NETWORK_SETTINGS
        values["learning_rate"] = NETWORK_LEARNING_RATES[observation_format]
    if task.criterion is Criterion.OPTIMAL_Q_VALUES:
        values |= EPSILON_DECAY_SETTINGS
    if task.criterion is Criterion.RETURN_DISTRIBUTION:
        values |= DISTRIBUTION_SETTINGS
    return {name: value for name, value in values.items() if name in field_names}


def _train_agent(agent: Agent, task: ProbeTask, config: Config, env_spec: EnvSpec) -> None:
    if isinstance(agent, Planner):
        agent.set_model(task.model, GAMMA)
    num_envs = config.run.num_envs
    reset_seed = create_run_seeds(config.run.seed).envs
    with allocate_training_resources(agent), closing(env_spec.create_vector_env(num_envs)) as envs:
        for batch_count, _ in enumerate(generate_steps(agent, envs, reset_seed), start=1):
            check_step_count(agent, expected_steps=batch_count * num_envs)
            if agent.progress >= 1:
                return


def _compare_q_values(
    agent: Agent, task: ProbeTask, state_observations: np.ndarray
) -> _ProbeResult:
    """Return the largest absolute error of a Q-value."""
    objective = read_objective(agent.settings, get_value_scale(agent))
    optimal_q = compute_optimal_q_values(task.model, GAMMA)
    expected_q = compute_fixed_point(objective, task.model, GAMMA, optimal_q)
    learned_q = agent.q_values(state_observations)
    errors = np.abs(learned_q - expected_q)
    if task.criterion is Criterion.OPTIMAL_Q_VALUES:
        errors *= expected_q == expected_q.max(axis=1, keepdims=True)
    max_error = float(errors.max())
    if max_error <= Q_VALUE_TOLERANCE:
        return _ProbeResult(max_error)

    state, action = np.unravel_index(errors.argmax(), errors.shape)
    failure = (
        f"Q(state {state}, action {action}) is {learned_q[state, action]:.3f} and should be "
        f"{expected_q[state, action]:.3f}"
    )
    if objective.munchausen:
        failure += " (the Munchausen fixed point, not Q*)"
    return _ProbeResult(max_error, failure)


def _compare_distribution(agent: Agent, state_observations: np.ndarray) -> _ProbeResult:
    """Return the Wasserstein distance to the two-point distribution, divided by `RARE_REWARD`."""
    distributions = agent.return_distributions(state_observations)
    assert distributions is not None
    fractions = (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
    quantiles = np.quantile(
        distributions.returns[0, 0],
        fractions,
        weights=distributions.probabilities[0, 0],
        method="inverted_cdf",
    )
    expected_scaled_quantiles = fractions > 1 - RARE_REWARD_PROBABILITY
    distance = float(np.abs(quantiles / RARE_REWARD - expected_scaled_quantiles).mean())
    if distance <= DISTRIBUTION_TOLERANCE:
        return _ProbeResult(distance)

    stride = QUANTILE_COUNT // REPORTED_QUANTILE_COUNT
    quantile_text = ", ".join(f"{quantile:.1f}" for quantile in quantiles[stride // 2 :: stride])
    failure = (
        f"the return is {RARE_REWARD:g} with probability {RARE_REWARD_PROBABILITY} and otherwise "
        f"0, but {REPORTED_QUANTILE_COUNT} evenly spaced quantiles of the learned distribution are "
        f"{quantile_text}"
    )
    return _ProbeResult(distance, failure)


def _check_state_dict(agent: Agent, config: Config, state_observations: np.ndarray) -> None:
    """Raise `LadderError` unless the agent's `state_dict` reproduces its Q-values."""
    loaded_agent = create_agent(config, agent.spaces, config.run.device)
    loaded_agent.load_state_dict(get_policy_arrays(agent))
    loaded_q = loaded_agent.q_values(state_observations)
    if not np.allclose(loaded_q, agent.q_values(state_observations)):
        message = "A new agent that loads the trained agent's state_dict has different Q-values."
        raise LadderError(message, rung="saving")


def _create_probe_error(task: ProbeTask, failure: str, passed_count: int) -> LadderError:
    sentences = [f"The probe task {task.name!r} fails: {failure}."]
    if passed_count:
        sentences.append(f"Earlier probe tasks that passed: {passed_count}.")
    sentences.append(f"Check {task.hint}.")
    return LadderError(" ".join(sentences), rung=task.name)
