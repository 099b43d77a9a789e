"""The description of an environment, from which batches of it are created."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from dqn.core.agent import Agent
from dqn.core.spaces import Masks, Spaces
from dqn.core.vector_env import VectorEnv
from dqn.envs.layout import StateLayout
from dqn.envs.rendering import FrameRecorder, RenderMode
from dqn.mdp.exact_evaluation import ExactEvaluator
from dqn.mdp.model import FiniteMDP
from dqn.utils.user_code import NO_USER_CODE, UserCode

if TYPE_CHECKING:
    from dqn.envs.fingerprint import EnvFingerprint

type EnvFactory = Callable[[], gym.Env[Any, Any]]
# What a user may pass instead of a name: a factory, an instance or a vector environment.
type EnvOrFactory = Callable[[], Any] | gym.Env[Any, Any] | gym.vector.VectorEnv[Any, Any, Any]

DEFAULT_HORIZON = 1000  # steps, for an environment without a time limit


@dataclass(frozen=True)
class EnvSpec:
    """Everything that is known about an environment before it runs.

    Attributes:
        spaces: The observation and action spaces.
        create_vector_env: Returns a new batch of `num_envs` environments.
        create_recorder: Returns a new environment that records frames in `render_mode`.
        time_limit: The maximum steps per episode, if there is one.
        model: The dynamics, if they are known exactly.
        reference_gamma: The discount factor that defines the optimal policy.
        layout: How to plot the states, if that is known.
        action_masks: The masks [state, action], if there is a model and masks are enabled.
        fingerprint: The fingerprint of an environment that a factory creates.
        user_code: The user's code that the environment runs.
        create_evaluation_env: Replaces `create_vector_env` in evaluation, if it is set.
        max_num_envs: The maximum size of a batch for evaluation, if there is one.
        fixed_num_envs: The size of every batch, if there is only one instance.
        close: Closes the instance that the spec holds, unless it is the user's.
    """

    spaces: Spaces
    create_vector_env: Callable[[int], VectorEnv]
    create_recorder: Callable[[RenderMode], FrameRecorder]
    time_limit: int | None
    model: FiniteMDP | None = None
    reference_gamma: float = 0.99
    layout: StateLayout | None = None
    action_masks: Masks = None
    fingerprint: "EnvFingerprint | None" = None
    user_code: UserCode = NO_USER_CODE
    create_evaluation_env: Callable[[int], VectorEnv] | None = None
    max_num_envs: int | None = None
    fixed_num_envs: int | None = None
    close: Callable[[], None] = lambda: None

    @property
    def horizon(self) -> int:
        """The time limit, or `DEFAULT_HORIZON` if there is none."""
        return self.time_limit or DEFAULT_HORIZON

    def create_exact_evaluator(self, agent: Agent) -> ExactEvaluator | None:
        """Return an exact evaluator of `agent`, or None if the model is unknown."""
        if self.model is None:
            return None
        return ExactEvaluator(
            agent, self.model, self.horizon, self.reference_gamma, self.action_masks
        )
