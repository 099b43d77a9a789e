"""The agent-environment loop without logging, evaluation or checkpoints, for timing parts of it."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import islice
from time import perf_counter
from typing import NamedTuple

from dqn.config.builders import create_agent
from dqn.config.resolve import resolve_config
from dqn.core.agent import Agent
from dqn.core.capabilities import allocate_training_resources
from dqn.core.loop import generate_steps
from dqn.core.rng import create_run_seeds
from dqn.core.step import Step


class TrainingLoop[AgentType: Agent](NamedTuple):
    """An agent and the iterator that trains it. One iteration steps every environment once."""

    agent: AgentType
    iterator: Iterator[Step]

    def run_iterations(self, count: int) -> list[Step]:
        """Train for `count` iterations, and return their steps."""
        return list(islice(self.iterator, count))

    def measure_seconds_per_step(self, iteration_count: int) -> float:
        """Train for `iteration_count` iterations, and return the time per environment step."""
        start_time = perf_counter()
        step_count = sum(len(step.actions) for step in islice(self.iterator, iteration_count))
        return (perf_counter() - start_time) / step_count


@contextmanager
def open_training_loop[AgentType: Agent](
    agent_class: type[AgentType], overrides: Mapping[str, object], device: str = "cpu"
) -> Iterator[TrainingLoop[AgentType]]:
    """Yield the loop of the run that `overrides` configures, whose agent is an `agent_class`."""
    config, env_spec = resolve_config(overrides)
    agent = create_agent(config, env_spec.spaces, device)
    assert isinstance(agent, agent_class)
    reset_seed = create_run_seeds(config.run.seed).envs
    with (
        allocate_training_resources(agent),
        closing(env_spec.create_vector_env(config.run.num_envs)) as envs,
    ):
        yield TrainingLoop(agent, generate_steps(agent, envs, reset_seed))
