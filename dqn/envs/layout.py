"""The spatial layout of an environment's states, which plots of Q-values need."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

GRID_DIRECTIONS = ("up", "right", "down", "left")


class StateLayout(NamedTuple):
    """How the states of an environment are drawn. The fields after `kind` apply only to grids."""

    kind: Literal["grid", "taxi", "blackjack"]
    rows: tuple[str, ...] = ()  # the map, in the symbols of `dqn.envs.builtin.grid_map`
    exit_labels: Mapping[str, str] = {}  # the plot label of each exit or cliff symbol
    actions: tuple[int, ...] = (0, 1, 2, 3)  # the action for each of GRID_DIRECTIONS

    @property
    def action_names(self) -> list[str]:
        """The name of each action, by index."""
        if self.kind == "taxi":
            return ["south", "north", "east", "west", "pick up", "drop off"]
        if self.kind == "blackjack":
            return ["stick", "hit"]
        return [GRID_DIRECTIONS[self.actions.index(action)] for action in sorted(self.actions)]
