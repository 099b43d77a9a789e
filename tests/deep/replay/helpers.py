"""Random steps of environments whose frames are three bytes."""

import numpy as np
import torch

from dqn.core.step import Step
from dqn.deep.networks.encoding import ObservationEncoder
from dqn.deep.replay.buffer import ReplaySpec

FRAME_SIZE = 3


def create_replay_spec(capacity, frame_stack=1, num_envs=1, n_steps=1):
    encoder = ObservationEncoder(np.asarray, (frame_stack, FRAME_SIZE), torch.uint8)
    return ReplaySpec(capacity, encoder, frame_stack, num_envs, n_steps, mask_size=FRAME_SIZE)


def compute_masks(observations):
    """Return action masks that are a function of the newest frame."""
    return observations[:, -1] > 127


def generate_random_steps(generator, num_envs, frame_stack, p_terminate, p_truncate, p_life_loss=0):
    def append_random_frame(stacks):
        frames = generator.integers(1, 256, (num_envs, 1, FRAME_SIZE), np.uint8)
        return np.concatenate([stacks[:, 1:], frames], axis=1)

    zeros = np.zeros((num_envs, frame_stack, FRAME_SIZE), np.uint8)
    observations = append_random_frame(zeros)
    while True:
        terminated = generator.random(num_envs) < p_terminate
        truncated = generator.random(num_envs) < p_truncate
        next_observations = append_random_frame(observations)
        is_reset = (terminated | truncated)[:, None, None]
        current_observations = np.where(is_reset, append_random_frame(zeros), next_observations)
        yield Step(
            observations=observations,
            actions=generator.integers(5, size=num_envs),
            rewards=generator.normal(size=num_envs),
            terminated=terminated,
            truncated=truncated,
            next_observations=next_observations,
            current_observations=current_observations,
            masks=compute_masks(observations),
            next_masks=compute_masks(next_observations),
            current_masks=compute_masks(current_observations),
            life_lost=generator.random(num_envs) < p_life_loss,
        )
        observations = current_observations
