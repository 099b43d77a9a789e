"""The states of Taxi as maps, with a row per passenger location and a column per destination."""

import numpy as np
from gymnasium.envs.toy_text.taxi import MAP
from PIL import Image

from dqn.visualization.canvas import COLORBAR_HEIGHT, Canvas
from dqn.visualization.colors import BLACK, ColorScale, select_text_color

MAP_SIZE = 5  # in cells
LOCATION_NAMES = "RGYB"
LOCATION_CELLS = ((0, 0), (0, 4), (4, 0), (4, 3))
IN_TAXI = 4  # the passenger location after the pickup
STATE_SHAPE = (MAP_SIZE, MAP_SIZE, 5, 4)  # taxi row, taxi column, passenger location, destination
MOVE_DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1))  # of the actions south, north, east and west
PASSENGER_ACTION_LETTERS = "PD"  # of the remaining actions, pick up and drop off

# The episode terminates when the passenger is at the destination.
_PASSENGER_LOCATIONS, _DESTINATIONS = np.indices(STATE_SHAPE)[2:]
NONTERMINAL_MASK = (_PASSENGER_LOCATIONS != _DESTINATIONS).ravel()

CELL_SIZE = 28  # these lengths are in pixels
PANEL_GAP = 14
LEFT_MARGIN = 86
TOP_MARGIN = 86
PANEL_SIZE = MAP_SIZE * CELL_SIZE
PANEL_STRIDE = PANEL_SIZE + PANEL_GAP


def draw_taxi_plot(
    values: np.ndarray, policy: np.ndarray, scale: ColorScale, title: str
) -> Image.Image:
    """Draw each state with the color of `values[state]` and the action `policy[state]`."""
    location_count, destination_count = STATE_SHAPE[2:]
    canvas = Canvas(
        width=LEFT_MARGIN + destination_count * PANEL_STRIDE + 6,
        height=TOP_MARGIN + location_count * PANEL_STRIDE - PANEL_GAP + COLORBAR_HEIGHT,
    )
    canvas.draw_text(canvas.image.width / 2, 20, title, 16)
    legend = "arrows: greedy action     P: pick up     D: drop off     thick lines: walls"
    canvas.draw_text(canvas.image.width / 2, 44, legend, 13)
    canvas.draw_colorbar(scale)
    for destination, name in enumerate(LOCATION_NAMES):
        center_x = LEFT_MARGIN + destination * PANEL_STRIDE + PANEL_SIZE / 2
        canvas.draw_text(center_x, TOP_MARGIN - 13, f"destination {name}", 14)

    colors = scale.compute_colors(values).reshape(*STATE_SHAPE, 3)
    actions = policy.reshape(STATE_SHAPE)
    for location in range(location_count):
        top = TOP_MARGIN + location * PANEL_STRIDE
        center_y = top + PANEL_SIZE / 2
        canvas.draw_text(LEFT_MARGIN / 2, center_y - 9, "passenger", 14)
        canvas.draw_text(LEFT_MARGIN / 2, center_y + 9, format_passenger_location(location), 14)
        for destination in range(destination_count):
            left = LEFT_MARGIN + destination * PANEL_STRIDE
            if location == destination:  # these states are terminal, so the panel is unused
                x, y = _compute_cell_center(left, top, *LOCATION_CELLS[destination])
                canvas.draw_text(x, y, LOCATION_NAMES[destination], 18)
            else:
                panel_index = np.s_[:, :, location, destination]
                _draw_panel(canvas, left, top, colors[panel_index], actions[panel_index])
            _draw_walls(canvas, left, top)
    return canvas.image


def format_passenger_location(location: int) -> str:
    """Return the passenger location of a state as text, such as "at R" or "in taxi"."""
    return "in taxi" if location == IN_TAXI else f"at {LOCATION_NAMES[location]}"


def _compute_cell_center(left: int, top: int, row: int, column: int) -> tuple[float, float]:
    return left + (column + 0.5) * CELL_SIZE, top + (row + 0.5) * CELL_SIZE


def _draw_panel(
    canvas: Canvas, left: int, top: int, colors: np.ndarray, actions: np.ndarray
) -> None:
    canvas.draw_cells(left, top, colors, CELL_SIZE)
    for (row, column), action in np.ndenumerate(actions):
        x, y = _compute_cell_center(left, top, row, column)
        text_color = select_text_color(colors[row, column])
        if action < len(MOVE_DIRECTIONS):
            canvas.draw_arrow(x, y, MOVE_DIRECTIONS[action], 7, text_color)
        else:
            letter = PASSENGER_ACTION_LETTERS[action - len(MOVE_DIRECTIONS)]
            canvas.draw_text(x, y, letter, 17, text_color)


def _draw_walls(canvas: Canvas, left: int, top: int) -> None:
    canvas.draw.rectangle((left, top, left + PANEL_SIZE, top + PANEL_SIZE), outline=BLACK)
    for row, column in np.ndindex(MAP_SIZE, MAP_SIZE - 1):
        has_east_wall = MAP[1 + row][2 * column + 2] == "|"
        if has_east_wall:
            x, y = left + (column + 1) * CELL_SIZE, top + row * CELL_SIZE
            canvas.draw.line((x, y, x, y + CELL_SIZE), BLACK, 4)
