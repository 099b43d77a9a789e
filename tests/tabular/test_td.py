"""The TD agent, against analytic values and a reference implementation of Sutton and Barto."""

from itertools import islice

import numpy as np
import pytest

from dqn.core.agent import AgentContext
from dqn.core.loop import generate_steps
from dqn.envs.gymnasium_spec import create_gymnasium_spec
from dqn.envs.settings import GymSettings
from tabular.settings import TDSettings
from tabular.td import TDAgent
from tests.helpers import DISCRETE_SPACES, create_seed, create_step


def create_td_agent(num_envs=1, **overrides):
    """Return an agent whose Q-values in state 1 have the maximum 10 and the expectation 5.2."""
    settings = TDSettings(**{"learning_rate": 0.5, "gamma": 0.9, "epsilon": 0.3} | overrides)
    agent = TDAgent(settings, AgentContext(DISCRETE_SPACES, num_envs, total_steps=100))
    agent._tables[:, 1] = [2, 10, -30]
    return agent


@pytest.mark.parametrize(
    ("bootstrap", "next_value"), [("max", 10), ("double", 10), ("expected", 5.2), ("sarsa", 5.2)]
)
@pytest.mark.parametrize("terminated", [False, True])
def test_termination_stops_bootstrap_and_truncation_does_not(bootstrap, next_value, terminated):
    agent = create_td_agent(bootstrap=bootstrap)
    agent.observe(create_step((0, 2, 1, 1, terminated, True)))
    target = 1 if terminated else 1 + 0.9 * next_value
    expected_q = 0.5 * target
    if bootstrap == "double":
        expected_q /= 2  # only one of the two averaged tables is updated
    assert agent.q_values([0])[0] == pytest.approx([0, 0, expected_q])


def test_duplicate_pair_in_batch_is_updated_twice():
    agent = create_td_agent(num_envs=2)
    agent.observe(create_step((0, 0, 8, 0, True, False), (0, 0, 2, 0, True, False)))
    assert agent.table[0, 0] == 3  # from 0 to 4, then halfway to 2


def test_double_q_selects_with_one_table_and_evaluates_with_the_other():
    agent = create_td_agent(bootstrap="double", learning_rate=1.0, gamma=1.0)
    agent._tables[1, 1] = [9, 3, 0]
    agent._tables[2, 1] = [2, 8, 0]
    updated_q_values = set()
    for _ in range(20):
        agent._tables[:, 0] = 0
        agent.observe(create_step((0, 0, 0, 1, False, False)))
        updated_q_values.add(tuple(agent._tables[:, 0, 0]))
    assert updated_q_values == {(1, 2, 0), (1.5, 0, 3)}


def test_visit_exponent_of_one_gives_sample_mean():
    agent = create_td_agent(learning_rate=1.0, visit_exponent=1.0, initial_value=50.0)
    for reward in (3, 9, 6, 2):
        agent.observe(create_step((0, 1, reward, 0, True, False)))
    assert agent.table[0].tolist() == [50, 5, 50]


def generate_reference_tables(steps, settings):
    """Yield Taxi's Q-table after each step, by Sutton and Barto's loops with dense traces."""
    gamma, epsilon, bootstrap = settings.gamma, settings.epsilon, settings.bootstrap
    table = np.zeros((500, 6))
    traces = np.zeros((len(steps[0].actions), 500, 6))

    def update_q_value(env, state, action, target):
        traces[env] *= gamma * settings.trace_decay
        traces[env, state, action] = 1
        table[:] += settings.learning_rate * (target - table[state, action]) * traces[env]

    pending_transitions = {}
    for step in steps:
        for env, transition in enumerate(zip(*step[:6], strict=True)):
            state, action, reward, terminated, truncated, next_state = transition
            if env in pending_transitions:
                previous_state, previous_action, previous_reward = pending_transitions.pop(env)
                target = previous_reward + gamma * table[state, action]
                update_q_value(env, previous_state, previous_action, target)
            if bootstrap == "sarsa" and not (terminated or truncated):
                pending_transitions[env] = state, action, reward
                continue
            if bootstrap == "max" and table[state, action] < table[state].max():
                traces[env] = 0

            next_q = table[next_state]
            if terminated:
                next_value = 0
            elif bootstrap == "max":
                next_value = next_q.max()
            else:
                next_value = epsilon * next_q.mean() + (1 - epsilon) * next_q.max()
            update_q_value(env, state, action, reward + gamma * next_value)
            if terminated or truncated:
                traces[env] = 0
        yield table


@pytest.mark.parametrize("num_envs", [1, 3])
@pytest.mark.parametrize(
    ("bootstrap", "trace_decay"),
    [("max", 0), ("sarsa", 0), ("expected", 0), ("max", 0.8), ("sarsa", 0.8), ("sarsa", 1)],
)
def test_every_update_matches_reference_implementation(bootstrap, trace_decay, num_envs):
    spec = create_gymnasium_spec(GymSettings("Taxi-v4"))
    context = AgentContext(spec.spaces, num_envs, total_steps=1)
    behavior_agent = TDAgent(TDSettings(epsilon=0.1), context)
    # Steps from late in training include both terminations and truncations.
    all_steps = generate_steps(behavior_agent, spec.create_vector_env(num_envs), create_seed())
    steps = list(islice(all_steps, 12_000 // num_envs, 15_000 // num_envs))
    assert any(step.terminated.any() for step in steps)
    assert any(step.truncated.any() for step in steps)

    settings = TDSettings(epsilon=0.1, bootstrap=bootstrap, trace_decay=float(trace_decay))
    agent = TDAgent(settings, context)
    tolerance = 1e-4 if trace_decay else 1e-12  # the agent drops traces below MIN_TRACE_WEIGHT
    for step, expected_table in zip(steps, generate_reference_tables(steps, settings), strict=True):
        agent.observe(step)
        assert np.abs(agent.table - expected_table).max() < tolerance


@pytest.mark.parametrize(("env", "optimal_return"), [("taxi", 7.93), ("cliffwalking", -13)])
def test_q_learning_converges_to_optimal_policy(train, env, optimal_return):
    summary = train("q_learning", env).summary
    assert summary["exact_return"] == pytest.approx(optimal_return) == summary["optimal_return"]
    assert 0 < summary["steps_to_optimal"] < summary["steps"]
    assert 0 < summary["seconds_to_optimal"] < summary["train_seconds"]


def test_double_q_continues_from_loaded_values(train):
    def load_constant_table(log_step):
        if log_step.steps == 10:
            log_step.agent.load_state_dict({"table": np.full((500, 6), 1000.0)})

    agent = {"name": "double_q", "learning_rate": 0.01}
    overrides = {"total_steps": 20, "num_envs": 1, "log_interval": 10}
    run = train(agent, "taxi", callback=load_constant_table, **overrides)
    assert 990 < run.agent.q_table().min() < 1000
