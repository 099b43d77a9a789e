"""The Q-values to which an agent's update converges, which are not always Q*."""

from typing import NamedTuple

import numpy as np

from dqn.core.action_selection import apply_action_mask
from dqn.core.spaces import Masks
from dqn.mdp.model import FiniteMDP
from dqn.mdp.solvers import compute_backup, compute_optimal_q_values
from dqn.utils.errors import UsageError

CONVERGENCE_TOLERANCE = 3e-6  # in units of the Munchausen temperature
MAX_SWEEP_COUNT = 10_000


class MunchausenParameters(NamedTuple):
    """The hyperparameters of the Munchausen bonus (Vieillard et al., 2020)."""

    scale: float
    temperature: float
    min_bonus: float


class Objective(NamedTuple):
    """The settings of an agent that determine its fixed point."""

    gamma: float | None  # None if the agent has no discount factor
    clip_rewards: bool
    munchausen: MunchausenParameters | None


def read_objective(settings: object, value_scale: float = 1.0) -> Objective:
    """Return the objective of an agent's `settings`, converted to reward units by `value_scale`.

    The fields are read by name, so that they also apply in a user's settings dataclass.
    """
    munchausen = None
    if uses_munchausen(settings):
        names = ("munchausen_temperature", "munchausen_scale", "munchausen_clip")
        temperature, scale, min_bonus = (getattr(settings, name) for name in names)
        munchausen = MunchausenParameters(scale, temperature * value_scale, min_bonus * value_scale)
    return Objective(
        gamma=getattr(settings, "gamma", None),
        clip_rewards=getattr(settings, "clip_rewards", False),
        munchausen=munchausen,
    )


def uses_munchausen(settings: object) -> bool:
    """Return whether an agent's `settings` add the Munchausen bonus to its rewards."""
    return getattr(settings, "munchausen", False)


def compute_fixed_point(
    objective: Objective,
    model: FiniteMDP,
    reference_gamma: float,
    reference_q_values: np.ndarray,
    action_masks: Masks = None,
) -> np.ndarray:
    """Return the Q-values [state, action] that an agent with `objective` converges to.

    `reference_q_values` is Q* at `reference_gamma`, the discount for an agent that has none.
    Raises `UsageError` if the values do not converge.
    """
    gamma = reference_gamma if objective.gamma is None else objective.gamma
    q_values = reference_q_values
    if objective.clip_rewards:
        model = model._replace(rewards=model.rewards.clip(-1, 1))
    if objective.clip_rewards or gamma != reference_gamma:
        q_values = compute_optimal_q_values(model, gamma)
    if objective.munchausen is None:
        return q_values
    return _iterate_munchausen_backup(objective.munchausen, model, gamma, q_values, action_masks)


def _iterate_munchausen_backup(
    parameters: MunchausenParameters,
    model: FiniteMDP,
    gamma: float,
    q_values: np.ndarray,
    action_masks: Masks,
) -> np.ndarray:
    """Apply the one-step Munchausen backup to `q_values` until they converge."""
    temperature = parameters.temperature
    for _ in range(MAX_SWEEP_COUNT):
        masked_q_values = apply_action_mask(q_values, action_masks)
        soft_values = temperature * np.logaddexp.reduce(masked_q_values / temperature, axis=1)
        bonuses = np.maximum(masked_q_values - soft_values[:, None], parameters.min_bonus)
        previous_q_values = q_values
        q_values = parameters.scale * bonuses + compute_backup(model, soft_values, gamma)
        if np.abs(q_values - previous_q_values).max() < CONVERGENCE_TOLERANCE * temperature:
            return q_values
    raise UsageError(
        f"The Munchausen Q-values do not converge in {MAX_SWEEP_COUNT:,} sweeps with gamma={gamma}."
    )
