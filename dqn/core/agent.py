"""The interface that all agents implement."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

from dqn.core.action_selection import apply_action_mask, sample_actions
from dqn.core.budget import Budget
from dqn.core.exploration import Exploration, PersistentExploration
from dqn.core.registry import create_component, get_component_class
from dqn.core.rng import AgentStream, create_rng_state, derive_seed
from dqn.core.schedules import compute_epsilon, compute_learning_rate
from dqn.core.settings import LearningSettings
from dqn.core.spaces import Masks, Observations, Spaces
from dqn.core.state import SavedState, State, Stateful
from dqn.core.step import Step, count_finished_episodes
from dqn.utils.errors import UsageError


@dataclass(frozen=True)
class AgentContext:
    """The `context` argument of an agent's constructor: the run that it is constructed for.

    Attributes:
        spaces: The environment's spaces, as in `Agent.spaces`.
        num_envs: The number of parallel environments.
        total_steps: The budget in steps, or None.
        total_episodes: The budget in episodes, or None.
        seed: A `numpy.random.SeedSequence` for the agent's random numbers.
        device: The `device` setting, which may be "auto".
        time_limit: The maximum number of steps in an episode, or None.
    """

    spaces: Spaces
    num_envs: int = 1
    total_steps: int | None = None
    total_episodes: int | None = None
    seed: np.random.SeedSequence = field(default_factory=lambda: np.random.SeedSequence(0))
    device: str = "auto"
    time_limit: int | None = None

    @cached_property
    def budget(self) -> Budget:
        """`total_steps` and `total_episodes`."""
        return Budget(self.total_steps, self.total_episodes)


class Distributions(NamedTuple):
    """The result of `Agent.return_distributions`.

    Attributes:
        returns: The possible returns [batch, action, atom].
        probabilities: Their probabilities, with the same shape.
    """

    returns: np.ndarray
    probabilities: np.ndarray


class Agent(Stateful, ABC):
    """Base class of all agents. Every array that it takes or returns has a row per environment.

    A subclass defines `q_values`, `state_dict` and `load_state_dict`, and learns in `observe`.

    Attributes:
        settings: An instance of the dataclass with which the subclass annotates `settings`.
        spaces: The environment's spaces. `spaces.num_actions` is the number of actions. For finite
            observations, `spaces.states(observations)` gives indices below `spaces.num_states`.
        context: The `AgentContext` that the constructor received.
        steps: Environment steps so far, summed over all environments.
        episodes: Finished episodes so far.
        updates: Updates so far. A subclass increments it.
        progress: The fraction of the budget used, from 0 to 1. Extending the run never lowers it.
        extends: The name of the built-in agent whose defaults and presets the class inherits.
        rebuilt: The names of the subclass's attributes that are excluded from checkpoints.
    """

    extends: str | None = None
    rebuilt: tuple[str, ...] = ()
    policy_epsilon: float = 0.0  # probability of a random action, even during evaluation

    settings: Any
    context: AgentContext
    spaces: Spaces
    steps: int
    episodes: int
    updates: int
    progress: float
    first_budget: Budget  # differs from `context.budget` once the run has been extended
    _action_rng_state: np.ndarray
    _predict_rng_state: np.ndarray  # separate, so that calling `predict` never changes a run
    _exploration_component: Exploration | None

    def __init__(self, settings: Any, context: AgentContext) -> None:
        self.settings = settings
        self.context = context
        self.spaces = context.spaces
        self.steps = self.episodes = self.updates = 0
        self.progress = 0.0
        self.first_budget = context.budget
        self._action_rng_state = create_rng_state(
            derive_seed(context.seed, AgentStream.ACTION_SELECTION)
        )
        self._predict_rng_state = create_rng_state(derive_seed(context.seed, AgentStream.PREDICT))
        self._exploration_component = None

    @abstractmethod
    def q_values(self, observations: Observations) -> np.ndarray:
        """Return the Q-values [batch, action] of observations batched as Gymnasium batches them."""

    @abstractmethod
    def state_dict(self) -> dict[str, np.ndarray]:
        """Return the NumPy arrays that define the policy."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        """Load the arrays that `state_dict` returned."""

    def act(self, observations: Observations, masks: Masks = None) -> np.ndarray:
        """Return the index of the action to take in each environment, with exploration."""
        q_values = self.q_values(observations)
        return self._select_exploring_actions(
            observations, q_values, np.arange(len(q_values)), masks
        )

    def observe(self, step: Step) -> None:
        """Receive one transition of each environment. An override must call `super()` once."""
        self.steps += len(step.actions)
        self.episodes += count_finished_episodes(step.terminated, step.truncated)
        self._advance_budget_progress()

    def learn(self) -> None:
        """Run updates while the environments are stepping. Overriding this is optional."""

    def cut_off(self, observations: Observations, masks: Masks) -> None:
        """Treat the current episodes as truncated at `observations`.

        Called when a resumed run has to start new episodes. An override must call `super()`.
        """
        if self._exploration_component is not None:
            self._exploration_component.cut_off()

    def get_log_metrics(self) -> dict[str, float]:
        """Return the values to log at this log step, by TensorBoard tag."""
        return {}

    def get_exploration_parameters(self) -> tuple[float, float]:
        """Return the current epsilon and softmax temperature. A temperature of 0 means greedy."""
        return self.policy_epsilon, 0.0

    def return_distributions(self, observations: Observations) -> Distributions | None:
        """Return the `returns` and their `probabilities`, each [batch, action, atom].

        The result is None for an agent that learns only the mean return.
        """
        return None

    def q_table(self) -> np.ndarray:
        """Return the Q-values [state, action] of every state of a Discrete observation space."""
        space = self.spaces.observation
        if not isinstance(space, Discrete):
            raise UsageError(f"q_table needs Discrete observations, not {space}. Use q_values.")
        return self.q_values(np.arange(space.start, space.start + space.n))

    def predict(
        self,
        observation: Observations,
        state: Any = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """Return `(action, state)` for one observation or a batch, as Stable-Baselines3 does.

        The action is an element of the environment's action space. Unless `deterministic`, the
        agent explores with its latest epsilon or temperature. `state` is returned unchanged, and
        `episode_start` is ignored. An agent that was trained with masks requires `action_masks`.
        """
        is_single = self.spaces.is_single_observation(observation)
        q_values = self.q_values(self.spaces.validate_observations(observation, is_single))
        masks = None
        if action_masks is not None:
            batched_masks = [action_masks] if is_single else action_masks
            masks = self.spaces.validate_masks(batched_masks, len(q_values))
        elif self.spaces.has_masks:
            raise UsageError(
                "This agent was trained with action masks, so its Q-values for masked actions are "
                "untrained. Pass action_masks=info['action_mask']."
            )
        if deterministic and not self.policy_epsilon:
            indices = apply_action_mask(q_values, masks).argmax(axis=1)
        else:
            epsilon, temperature = self.get_exploration_parameters()
            rows = np.arange(len(q_values))
            indices = sample_actions(
                q_values, rows, epsilon, temperature, self._predict_rng_state, masks
            )
        actions = self.spaces.decode_actions(indices)
        return (actions[0] if is_single else actions), state

    def get_state(self) -> State:
        return {
            # These two are stateless, but a user's attributes may hold references to them.
            "context": self.context,
            "spaces": self.spaces,
            "steps": self.steps,
            "episodes": self.episodes,
            "updates": self.updates,
            "progress": self.progress,
            "first_budget": tuple(self.first_budget),
            "rng_state": self._action_rng_state,
            "predict_rng_state": self._predict_rng_state,
            "exploration_strategy": self._exploration_component,
        }

    def set_state(self, state: SavedState) -> None:
        state.restore("context", self.context)
        state.restore("spaces", self.spaces)
        self.steps = state["steps"]
        self.episodes = state["episodes"]
        self.updates = state["updates"]
        self.progress = state["progress"]
        self.first_budget = Budget(*state["first_budget"])
        state.restore("rng_state", self._action_rng_state)
        state.restore("predict_rng_state", self._predict_rng_state)
        state.restore("exploration_strategy", self._exploration_component)
        self._advance_budget_progress()  # the resumed run may have a smaller budget

    def _select_exploring_actions(
        self, observations: Observations, q_values: np.ndarray, rows: np.ndarray, masks: Masks
    ) -> np.ndarray:
        """Return exploring actions for `observations`, whose Q-values are `q_values[rows]`."""
        strategy = self._exploration_component
        if strategy is None:
            epsilon, temperature = self.get_exploration_parameters()
            return sample_actions(
                q_values, rows, epsilon, temperature, self._action_rng_state, masks
            )
        masked_q_values = apply_action_mask(q_values[rows], masks)
        choices = np.asarray(strategy.choose(observations, masked_q_values))
        is_valid = choices.shape == rows.shape and np.isin(choices, range(q_values.shape[1])).all()
        actions = choices.astype(np.int64)
        if not is_valid or (masks is not None and not masks[range(len(rows)), actions].all()):
            raise UsageError(
                f"{type(strategy).__name__}.choose must return the index of an allowed action "
                f"for each of the {len(rows)} rows, not {str(choices)[:80]}."
            )
        return actions

    def _advance_budget_progress(self) -> None:
        """Increase `progress` to the used fraction of the current or first budget, if larger."""
        budget = self.context.budget
        fraction = budget.compute_fraction(self.steps, self.episodes)
        if self.first_budget != budget:
            fraction = max(fraction, self.first_budget.compute_fraction(self.steps, self.episodes))
        if fraction > self.progress:
            self.progress = min(fraction, 1.0)


class LearningAgent(Agent):
    """An `Agent` whose exploration follows the schedule in its `LearningSettings`."""

    settings: LearningSettings

    def __init__(self, settings: LearningSettings, context: AgentContext) -> None:
        super().__init__(settings, context)
        if settings.exploration == "persistent":
            self._exploration_component = PersistentExploration(self, self._action_rng_state)
        elif settings.exploration:
            strategy_class = get_component_class(settings.exploration, Exploration)
            self._exploration_component = create_component(strategy_class, agent=self)

    def get_exploration_parameters(self) -> tuple[float, float]:
        epsilon = compute_epsilon(self.settings, self.progress, self.steps, self.episodes)
        return epsilon, self.settings.temperature or 0.0

    def get_log_metrics(self) -> dict[str, float]:
        metrics = {"train/learning_rate": self._compute_scheduled_learning_rate()}
        if self.settings.exploration in (None, "persistent"):  # other strategies may ignore epsilon
            metrics["rollout/exploration_rate"] = self.get_exploration_parameters()[0]
        return metrics

    def _compute_scheduled_learning_rate(self) -> float:
        """Return the learning rate. It decays over the current budget, so extending raises it."""
        budget_fraction = self.context.budget.compute_fraction(self.steps, self.episodes)
        return compute_learning_rate(self.settings, budget_fraction)


def check_step_count(agent: Agent, expected_steps: int) -> None:
    """Raise `UsageError` unless `agent.steps`, which the schedules use, is `expected_steps`."""
    if agent.steps != expected_steps:
        raise UsageError(
            f"{type(agent).__name__}.observe must call super().observe(step) exactly once: "
            f"agent.steps is {agent.steps:,} after {expected_steps:,} steps."
        )
