"""The baselines that bound a learning agent's return: the optimal policy and a random one."""

import numpy as np

from dqn.core.action_selection import sample_actions
from dqn.core.agent import Agent, AgentContext
from dqn.core.settings import NoSettings
from dqn.core.spaces import Masks, Observations
from dqn.mdp.model import FiniteMDP
from dqn.mdp.planner import Planner
from dqn.mdp.solvers import compute_backup, compute_optimal_q_values
from dqn.utils.errors import UsageError
from tabular.settings import ValueIterationSettings
from tabular.table import TableAgent


class ValueIteration(TableAgent, Planner):
    """Computes its table from the model (Bellman, 1957), and ignores the transitions."""

    settings: ValueIterationSettings
    _model: FiniteMDP
    _gamma: float

    def set_model(self, model: FiniteMDP | None, reference_gamma: float) -> None:
        if model is None:
            raise UsageError(
                "Value iteration needs the environment's model, which is known only for taxi, "
                "frozenlake, cliffwalking and the grid worlds. Use agent=q_learning or agent=dqn."
            )
        self._model = model
        self._gamma = reference_gamma if self.settings.gamma is None else self.settings.gamma

    def learn(self) -> None:
        """Apply one Bellman backup in each of the first `slow_sweeps` calls, then compute Q*."""
        if self.updates < self.settings.slow_sweeps:
            self.table[:] = compute_backup(self._model, self.table.max(axis=1), self._gamma)
        elif self.updates == self.settings.slow_sweeps:
            self.table[:] = compute_optimal_q_values(self._model, self._gamma)
        else:
            return
        self.updates += 1


class RandomAgent(Agent):
    """Takes uniformly random actions, during evaluation too. Its Q-values are 0."""

    policy_epsilon = 1.0

    _zero_q_values: np.ndarray  # [1, action]
    _zero_rows: np.ndarray  # [env], the row of `_zero_q_values` for each environment

    def __init__(self, settings: NoSettings, context: AgentContext) -> None:
        super().__init__(settings, context)
        self._zero_q_values = np.zeros((1, self.spaces.num_actions))
        self._zero_rows = np.zeros(context.num_envs, np.int64)

    def act(self, observations: Observations, masks: Masks = None) -> np.ndarray:
        epsilon, temperature = 1.0, 0.0
        return sample_actions(
            self._zero_q_values,
            self._zero_rows,
            epsilon,
            temperature,
            self._action_rng_state,
            masks,
        )

    def q_values(self, observations: Observations) -> np.ndarray:
        leaves = self.spaces.split_observations(self.spaces.validate_observations(observations))
        return self._zero_q_values.repeat(len(leaves[0]), axis=0)

    def state_dict(self) -> dict[str, np.ndarray]:
        return {}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        pass
