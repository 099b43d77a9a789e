"""The head of C51."""

import torch
from torch import Tensor
from torch.nn import functional

from dqn.core.state import SavedState, State
from dqn.core.step import Step
from dqn.deep.heads.base import Head, Target
from dqn.deep.heads.return_range import ReturnRange
from dqn.deep.settings import DQNSettings

SUPPORT_MARGIN = 0.2  # a fraction of the range of returns, so that the support is rarely widened
MAX_NARROWED_FRACTION = 0.8  # the support is narrowed only to less than this fraction of its width


class CategoricalHead(Head):
    """Logits over a support of evenly spaced returns (Bellemare et al., 2017).

    The priority is the KL divergence. A bound of the support that is None in the settings adapts
    to the observed returns. The bounds are in reward units, and `atoms` are normalized.
    """

    settings: DQNSettings
    atoms: Tensor
    _v_min: float
    _v_max: float
    _value_scale: float
    _return_range: ReturnRange

    def __init__(self, settings: DQNSettings) -> None:
        super().__init__(settings)
        self.width = settings.num_atoms
        self.register_buffer("atoms", torch.empty(self.width))
        self._return_range = ReturnRange(settings.gamma)
        self.set_value_scale(1.0)

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(2) @ self.atoms

    def mix(self, outputs: Tensor, policy: Tensor) -> Tensor:
        return super().mix(outputs.softmax(2), policy)

    def losses(self, taken: Tensor, target: Target) -> tuple[Tensor, Tensor]:
        target_atoms = torch.addcmul(target.returns, target.discounts, self.atoms)
        probabilities = project_distribution(target_atoms, target.ahead, self.atoms)
        losses = functional.cross_entropy(taken, probabilities, reduction="none")
        entropies = -(probabilities * probabilities.clamp(min=1e-30).log_()).sum(1)
        return losses, losses.detach() - entropies

    def distribution(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return self.atoms.expand_as(outputs), outputs.softmax(2)

    def set_value_scale(self, scale: float) -> None:
        self._value_scale = scale
        if not self._return_range.bounds.any():  # no return has widened the initial support yet
            v_min, v_max = self.settings.v_min, self.settings.v_max
            self._v_min = v_min if v_min is not None else min(v_max or 0, 0) - scale
            self._v_max = v_max if v_max is not None else max(v_min or 0, 0) + scale
        self._update_atoms()

    def observe(self, step: Step) -> None:
        """Move the adaptive bounds to cover the returns. This keeps the ranking of the actions."""
        settings = self.settings
        if settings.v_min is not None and settings.v_max is not None:
            return
        self._return_range.add_step(step)
        min_return, max_return = self._return_range.bounds.tolist()
        if settings.munchausen:  # the bonus lowers the value of a low-probability action
            min_return += settings.munchausen_scale * settings.munchausen_clip * self._value_scale
        margin = SUPPORT_MARGIN * (max_return - min_return)
        previous_bounds = (self._v_min, self._v_max)
        if settings.v_min is None and min_return < self._v_min:
            self._v_min = min_return - margin
        if settings.v_max is None and max_return > self._v_max:
            self._v_max = max_return + margin
        if settings.normalize_values and settings.v_min is None:
            self._raise_lower_bound(min_return - margin)
        if (self._v_min, self._v_max) != previous_bounds:
            self._update_atoms()

    def cut_off(self) -> None:
        self._return_range.reset_episodes(num_envs=0)

    def get_state(self) -> State:
        return {"v_min": self._v_min, "v_max": self._v_max, "return_range": self._return_range}

    def set_state(self, state: SavedState) -> None:
        self._v_min = state["v_min"]
        self._v_max = state["v_max"]
        state.restore("return_range", self._return_range)

    def _raise_lower_bound(self, recent_bound: float) -> None:
        """Raise `_v_min` above the returns of earlier policies, so that the atoms are denser."""
        if not self._return_range.is_reset_due():
            return
        if self._v_max - recent_bound < MAX_NARROWED_FRACTION * (self._v_max - self._v_min):
            self._v_min = min(recent_bound, -self._value_scale)
        self._return_range.reset_min_return()

    def _update_atoms(self) -> None:
        scale = self._value_scale
        self.atoms.copy_(torch.linspace(self._v_min / scale, self._v_max / scale, self.width))


def project_distribution(returns: Tensor, probabilities: Tensor, atoms: Tensor) -> Tensor:
    """Return the projection [batch, atom] of a distribution onto the evenly spaced `atoms`.

    The probability of each of `returns` is split between the two nearest atoms.
    """
    last_index = len(atoms) - 1
    atoms_per_unit = last_index / (atoms[-1] - atoms[0])
    positions = ((returns - atoms[0]) * atoms_per_unit).clamp_(0, last_index)
    # The second clamp lets a NaN propagate to the loss instead of becoming an invalid index.
    lower_indices = positions.long().clamp_(0, last_index - 1)
    upper_mass = probabilities * (positions - lower_indices)
    projection = torch.zeros_like(probabilities)
    projection.scatter_add_(1, lower_indices, probabilities - upper_mass)
    return projection.scatter_add_(1, lower_indices + 1, upper_mass)
