"""The time of one update with each extension, on Atari's 84x84 frames."""

from collections.abc import Callable
from statistics import median
from time import perf_counter

from benchmarks.extensions import PAPER_AGENTS
from benchmarks.harness import SeedSelector
from benchmarks.output import print_row
from benchmarks.training_loop import open_training_loop
from dqn.core.agent import Agent

WARM_UP_STEPS = 1024
MIN_SECONDS_PER_AGENT = 3
MIN_CALLS_PER_AGENT = 3
FULL_BUFFER_SIZE = 10**6
RECORDED_ITERATIONS = 500


def benchmark_agent_updates(select_seeds: SeedSelector) -> None:
    """one update of each agent with its Atari settings, including the sampling"""
    from dqn.deep.agent import NetworkAgent
    from dqn.deep.dqn import DQN
    from dqn.deep.pqn import PQN

    for agent_name in ("dqn", "fast_dqn", *PAPER_AGENTS):
        overrides = {"agent": agent_name, "env": "atari", "total_steps": 4 * WARM_UP_STEPS}
        if agent_name == "pqn":
            overrides["agent.rollout_steps"] = 2 * WARM_UP_STEPS
        else:
            overrides["agent.learning_starts"] = WARM_UP_STEPS
        with open_training_loop(NetworkAgent, overrides) as loop:
            agent = loop.agent
            assert isinstance(agent, DQN | PQN)
            loop.run_iterations(WARM_UP_STEPS // agent.context.num_envs)
            run_updates = agent.update if isinstance(agent, DQN) else agent._train_on_rollout
            milliseconds = 1e3 * _measure_seconds_per_update(agent, run_updates)
        print_row(agent_name, f"{milliseconds:,.1f} ms for a batch of {agent.settings.batch_size}")


def benchmark_prioritized_replay(select_seeds: SeedSelector) -> None:
    """one update of the Nature CNN from a full buffer of a million steps (7 GB), by sampler"""
    from dqn.deep.dqn import DQN
    from dqn.deep.replay.samplers import PrioritizedSampler, UniformSampler

    overrides = {
        "agent": "dqn",
        "env": "atari",
        "num_envs": 4,
        "agent.buffer_size": FULL_BUFFER_SIZE,
    }
    with open_training_loop(DQN, overrides) as loop:
        agent = loop.agent
        steps = loop.run_iterations(RECORDED_ITERATIONS)
        while len(agent.replay) < FULL_BUFFER_SIZE:
            for step in steps:
                agent.replay.add(step)
        generator = agent.sampler.generator
        samplers = {
            "uniform": UniformSampler(agent.replay, agent.settings, generator),
            "prioritized": PrioritizedSampler(agent.replay, agent.settings, generator),
        }
        times: dict[str, list[float]] = {name: [] for name in samplers}
        for step in steps * 2:
            # The samplers are interleaved, so that drift in the machine's speed affects both.
            for name, sampler in samplers.items():
                agent.sampler = sampler
                agent.replay.add(step)
                start_time = perf_counter()
                agent.update()
                times[name].append(perf_counter() - start_time)
    uniform_ms = 1e3 * median(times["uniform"])
    prioritized_ms = 1e3 * median(times["prioritized"])
    print_row("uniform", f"{uniform_ms:.2f} ms")
    print_row("prioritized", f"{prioritized_ms:.2f} ms: {prioritized_ms / uniform_ms - 1:+.1%}")


def _measure_seconds_per_update(agent: Agent, run_updates: Callable[[], None]) -> float:
    """Return the median time per update over repeated calls of `run_updates`, after one warm-up."""
    run_updates()
    times: list[float] = []
    end_time = perf_counter() + MIN_SECONDS_PER_AGENT
    while perf_counter() < end_time or len(times) < MIN_CALLS_PER_AGENT:
        start_updates = agent.updates
        start_time = perf_counter()
        run_updates()
        times.append((perf_counter() - start_time) / (agent.updates - start_updates))
    return median(times)
