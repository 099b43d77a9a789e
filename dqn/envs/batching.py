"""Validating and batching the results of Gymnasium environments."""

from collections.abc import Sequence

import numpy as np

from dqn.core.spaces import Masks, Observations, Spaces
from dqn.core.step import Step
from dqn.envs.pool import MaskedObservation, StepResult
from dqn.utils.errors import UsageError


def stack_rows(spaces: Spaces, rows: Sequence[MaskedObservation]) -> tuple[Observations, Masks]:
    """Return the observations and masks of `rows` as validated batches."""
    observations = spaces.stack_observations([observation for observation, _ in rows])
    if not spaces.has_masks:
        return observations, None
    return observations, spaces.validate_masks([mask for _, mask in rows], len(rows))


def assemble_step(
    spaces: Spaces,
    observations: Observations,
    masks: Masks,
    actions: np.ndarray,
    results: Sequence[StepResult],
) -> Step:
    """Return the `Step` in which `actions` led from `observations` to `results`."""
    columns = zip(*results, strict=True)
    next_rows, reward_rows, terminated, truncated, reset_rows, raw_rewards, successes = columns
    rewards = np.array(reward_rows)
    if not np.isfinite(rewards).all():
        invalid_reward = rewards[~np.isfinite(rewards)][0]
        raise UsageError(
            f"The environment returned a reward that is NaN or infinite: {invalid_reward}."
        )

    next_observations, next_masks = stack_rows(spaces, next_rows)
    current_observations, current_masks = next_observations, next_masks
    if any(reset_rows):
        pairs = zip(reset_rows, next_rows, strict=True)
        current_rows = [reset_row or next_row for reset_row, next_row in pairs]
        current_observations, current_masks = stack_rows(spaces, current_rows)

    has_successes = successes.count(None) < len(successes)
    return Step(
        observations,
        actions,
        rewards,
        np.array(terminated),
        np.array(truncated),
        next_observations,
        current_observations,
        masks,
        next_masks,
        current_masks,
        raw_rewards=None if raw_rewards[0] is None else np.array(raw_rewards),
        successes=np.array(successes, np.float64) if has_successes else None,
    )
