"""The epsilon and learning rate schedules."""

import pytest
from gymnasium.spaces import Discrete

from dqn.core.agent import AgentContext
from dqn.core.schedules import compute_epsilon, compute_learning_rate
from dqn.core.settings import LearningSettings
from dqn.core.spaces import Spaces
from tabular.settings import TDSettings
from tabular.td import TDAgent


@pytest.mark.parametrize(
    ("settings", "expected"), [({"epsilon": 0.3}, (0.3, 0)), ({"temperature": 2.0}, (0, 2))]
)
def test_constant_epsilon_or_temperature_replaces_schedule(settings, expected):
    agent = TDAgent(TDSettings(**settings), AgentContext(Spaces(Discrete(1), Discrete(2))))
    agent.progress, agent.steps, agent.episodes = 0.01, 9, 7
    assert agent.get_exploration_parameters() == expected


def test_epsilon_decays_exponentially_by_episode():
    settings = LearningSettings(exploration_initial_eps=0.8, exploration_decay=0.5)
    epsilons = [
        compute_epsilon(settings, progress=0.5, steps=9, episodes=episodes)
        for episodes in (0, 1, 3, 9)
    ]
    assert epsilons == [0.8, 0.4, 0.1, 0.05]


def test_epsilon_approaches_its_final_value_with_the_time_constant():
    settings = LearningSettings(exploration_final_eps=0.01, exploration_time_constant=2_000_000)
    epsilons = [
        compute_epsilon(settings, progress=0.5, steps=steps, episodes=9)
        for steps in (0, 2_000_000, 4_000_000, 50_000_000)
    ]
    assert epsilons == pytest.approx([1, 0.3742, 0.1440, 0.01], abs=1e-4)


def test_linear_schedules_match_worked_example():
    settings = LearningSettings(
        learning_rate=0.2,
        learning_rate_decay=0.5,
        exploration_initial_eps=0.9,
        exploration_final_eps=0.1,
        exploration_fraction=0.4,
    )
    fractions = (0, 0.1, 0.4, 1.2)
    epsilons = [compute_epsilon(settings, fraction, steps=9, episodes=0) for fraction in fractions]
    assert epsilons == pytest.approx([0.9, 0.7, 0.1, 0.1])
    learning_rates = [compute_learning_rate(settings, fraction) for fraction in fractions]
    assert learning_rates == pytest.approx([0.2, 0.19, 0.16, 0.1])
