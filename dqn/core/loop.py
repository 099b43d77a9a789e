"""The agent-environment loop, which training, evaluation and playback all use."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from dqn.core.spaces import Masks, Observations
from dqn.core.step import Step
from dqn.core.vector_env import VectorEnv


class Actor(Protocol):
    """The methods of `Agent` that the loop calls."""

    def act(self, observations: Observations, masks: Masks) -> np.ndarray: ...
    def learn(self) -> None: ...
    def observe(self, step: Step) -> None: ...


def generate_steps(
    actor: Actor, envs: VectorEnv, reset_seed: np.random.SeedSequence | None
) -> Iterator[Step]:
    """Step `envs` with the actions of `actor`, and yield each step, indefinitely.

    The environments are reset with `reset_seed` first. If it is None, their episodes continue.
    """
    if reset_seed is not None:
        envs.reset(reset_seed)
    while True:
        envs.step_async(actor.act(envs.observations, envs.masks))
        actor.learn()
        step = envs.step_wait()
        if step is not None:
            actor.observe(step)
            yield step
