"""Exploration and learning rate schedules. They are pure functions, so they need no saved state."""

import math

from dqn.core.settings import LearningSettings


def compute_epsilon(
    settings: LearningSettings, progress: float, steps: int, episodes: int
) -> float:
    """Return the probability of a random action. It is 0 under softmax exploration."""
    if settings.temperature is not None:
        return 0.0
    if settings.epsilon is not None:
        return settings.epsilon
    initial, final = settings.exploration_initial_eps, settings.exploration_final_eps
    if settings.exploration_decay is not None:
        return max(final, initial * settings.exploration_decay**episodes)
    if settings.exploration_time_constant is not None:
        return final + (initial - final) * math.exp(-steps / settings.exploration_time_constant)
    if settings.exploration_steps is not None:
        return max(final, initial + (final - initial) * steps / settings.exploration_steps)
    if progress >= settings.exploration_fraction:
        return final
    return initial + (final - initial) * progress / settings.exploration_fraction


def compute_learning_rate(settings: LearningSettings, budget_fraction: float) -> float:
    """Return the learning rate, which decays linearly over the run's current budget."""
    return settings.learning_rate * (1.0 - settings.learning_rate_decay * min(budget_fraction, 1.0))
