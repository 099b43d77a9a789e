"""Grid worlds: Gymnasium environments whose model is built from a text map."""

from functools import cached_property
from typing import Any

import numpy as np

from dqn.core.validation import build_settings
from dqn.envs.builtin.grid_map import CLIFF, FLOOR, START, WALL
from dqn.envs.finite_mdp import FiniteMDPEnv
from dqn.envs.settings import GridSettings
from dqn.mdp.graph import find_paths_to_termination, find_reachable_states
from dqn.mdp.model import FiniteMDP, Outcome, convert_model_to_table
from dqn.utils.errors import UsageError
from dqn.utils.memory import require_memory

# The (row, column) offsets of up, right, down and left: the action order of CliffWalking.
ACTION_OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1))
BYTES_PER_OUTCOME = 700  # measured over a run: the model, its copies and the solver's arrays

_CELL_COLORS = {
    FLOOR: (245, 245, 240),
    WALL: (70, 70, 75),
    START: (215, 215, 205),
    CLIFF: (30, 30, 30),
}
_REWARD_EXIT_COLOR = (0, 114, 178)
_PENALTY_EXIT_COLOR = (213, 94, 0)
_AGENT_COLOR = (240, 190, 20)
_GRID_LINE_COLOR = (190, 190, 190)
_TARGET_IMAGE_PIXELS = 720  # of the longer side
_MIN_CELL_PIXELS = 2
_MAX_CELL_PIXELS = 64
_MIN_CELL_PIXELS_FOR_GRID_LINES = 8


class GridWorld(FiniteMDPEnv):
    """A grid whose state is `row * column_count + column`. It takes the settings of `env=grid`.

    `P` and `initial_state_distrib` expose the model as Gymnasium's toy-text environments do.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **settings: object) -> None:
        self.render_mode = render_mode
        self.settings = build_settings(GridSettings, settings, "env.")
        self.cells = np.array([list(row) for row in self.settings.layout or ()])
        super().__init__(_build_model(self.cells, self.settings))
        self.initial_state_distrib = self.model.start_probabilities

    @cached_property
    def P(self) -> dict[int, dict[int, list[Outcome]]]:
        """The lists `P[state][action]` of (probability, next state, reward, terminated)."""
        return convert_model_to_table(self.model)

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if action not in self.action_space:
            raise UsageError(f"A grid's actions are 0 to 3: up, right, down, left; not {action!r}.")
        return super().step(action)

    def render(self) -> Any:
        row, column = np.unravel_index(self.state, self.cells.shape)
        if self.render_mode == "ansi":
            return self._render_text(int(row), int(column))
        if self.render_mode == "rgb_array":
            return self._render_image(int(row), int(column))
        return None

    def _render_text(self, agent_row: int, agent_column: int) -> str:
        cells = self.cells.copy()
        cells[agent_row, agent_column] = "@"
        return "".join(f"{' '.join(row)}\n" for row in cells)

    def _render_image(self, agent_row: int, agent_column: int) -> np.ndarray:
        image = self._backdrop.copy()
        cell_pixels = len(image) // len(self.cells)
        top, left = agent_row * cell_pixels, agent_column * cell_pixels
        cell_image = image[top : top + cell_pixels, left : left + cell_pixels]
        y, x = np.ogrid[:cell_pixels, :cell_pixels]
        center = (cell_pixels - 1) / 2
        radius = max(0.3 * cell_pixels, 1)
        cell_image[np.hypot(y - center, x - center) <= radius] = _AGENT_COLOR
        return image

    @cached_property
    def _backdrop(self) -> np.ndarray:
        """The RGB image of the map without the agent."""
        exit_colors = {
            symbol: _REWARD_EXIT_COLOR if reward >= 0 else _PENALTY_EXIT_COLOR
            for symbol, reward in self.settings.exits.items()
        }
        colors = np.zeros((*self.cells.shape, 3), np.uint8)
        for symbol, color in (_CELL_COLORS | exit_colors).items():
            colors[self.cells == symbol] = color
        cell_pixels = _TARGET_IMAGE_PIXELS // max(self.cells.shape)
        cell_pixels = min(max(cell_pixels, _MIN_CELL_PIXELS), _MAX_CELL_PIXELS)
        image = colors.repeat(cell_pixels, axis=0).repeat(cell_pixels, axis=1)
        if cell_pixels >= _MIN_CELL_PIXELS_FOR_GRID_LINES:
            image[::cell_pixels] = image[:, ::cell_pixels] = _GRID_LINE_COLOR
        return image


def _build_model(cells: np.ndarray, settings: GridSettings) -> FiniteMDP:
    """Return the model of the map `cells` [row, column], or raise `UsageError` for a bad map."""
    # An action moves in its direction or, by slipping, a quarter turn to either side.
    direction_offsets = [0]
    direction_probabilities = [1 - settings.slip]
    if settings.slip:
        direction_offsets += [1, -1]
        direction_probabilities += [settings.slip / 2, settings.slip / 2]
    require_memory(
        cells.size * len(direction_offsets) * BYTES_PER_OUTCOME,
        f"A map of {cells.size:,} cells",
        "Use a smaller env.map, or env.slip=0.",
    )
    num_actions = len(ACTION_OFFSETS)
    # [action, outcome]
    directions = (np.arange(num_actions)[:, None] + direction_offsets) % num_actions
    next_states = _compute_neighbors(cells)[:, directions]

    symbols = cells.ravel()
    entry_rewards = np.zeros(cells.size)
    is_terminal = np.zeros(cells.size, np.bool_)
    for symbol, reward in {CLIFF: -settings.cliff_cost, **settings.exits}.items():
        entry_rewards[symbols == symbol] = reward
        is_terminal[symbols == symbol] = True

    probabilities = np.broadcast_to(direction_probabilities, next_states.shape)
    is_start = symbols == START
    model = FiniteMDP(
        probabilities=probabilities.astype(np.float64, order="C"),
        next_states=np.ascontiguousarray(next_states),
        rewards=np.ascontiguousarray(entry_rewards[next_states] - settings.step_cost),
        terminated=np.ascontiguousarray(is_terminal[next_states]),
        start_probabilities=is_start / np.count_nonzero(is_start),
    )
    _make_unreachable_states_terminal(model)

    terminating_states, _ = find_paths_to_termination(model)
    nonterminating_starts = np.setdiff1d(np.flatnonzero(is_start), terminating_states)
    if len(nonterminating_starts):
        row, column = np.unravel_index(nonterminating_starts[0], cells.shape)
        raise UsageError(
            f"No exit can be reached from the start in row {row + 1}, column {column + 1} of the "
            f"map. Exits are marked {' or '.join(settings.exits)}."
        )
    return model


def _compute_neighbors(cells: np.ndarray) -> np.ndarray:
    """Return the state [state, direction] after a move. A wall or the border blocks the move."""
    row_count, column_count = cells.shape
    states = np.arange(cells.size)[:, None]
    rows, columns = np.divmod(states, column_count)
    row_offsets, column_offsets = np.array(ACTION_OFFSETS).T
    next_rows = (rows + row_offsets).clip(0, row_count - 1)
    next_columns = (columns + column_offsets).clip(0, column_count - 1)
    neighbors = next_rows * column_count + next_columns
    return np.where(cells.ravel()[neighbors] == WALL, states, neighbors)


def _make_unreachable_states_terminal(model: FiniteMDP) -> None:
    """Make walls, exits and enclosed areas terminate with reward 0, in place.

    At gamma 1, a state that cannot reach an exit would otherwise have no finite value.
    """
    is_unreachable = np.ones(model.num_states, np.bool_)
    is_unreachable[find_reachable_states(model)] = False
    model.next_states[is_unreachable] = np.flatnonzero(is_unreachable)[:, None, None]
    model.rewards[is_unreachable] = 0
    model.terminated[is_unreachable] = True
