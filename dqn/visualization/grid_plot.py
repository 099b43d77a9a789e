"""The plot of a grid world, in which each cell has one triangle per action."""

import numpy as np
from PIL import Image

from dqn.envs.builtin.grid import ACTION_OFFSETS
from dqn.envs.builtin.grid_map import START, WALL
from dqn.envs.layout import StateLayout
from dqn.visualization.canvas import COLORBAR_HEIGHT, Canvas, format_compact_number
from dqn.visualization.colors import BLACK, GRAY, WHITE, ColorScale, select_text_color

type Cell = tuple[int, int]  # row, column
type Point = tuple[float, float]  # x, y

MARGIN = 16  # these lengths are in pixels
TITLE_HEIGHT = 40
MIN_IMAGE_WIDTH = 460
TARGET_GRID_SIZE = 1000
MIN_CELL_SIZE = 2
MAX_CELL_SIZE = 96
MIN_CELL_SIZE_FOR_GRID_LINES = 12
MIN_CELL_SIZE_FOR_SYMBOLS = 24
MIN_CELL_SIZE_FOR_VALUE_LABELS = 72

EXIT_COLOR = (232, 232, 226)
PATH_COLOR = (230, 60, 20)


def compute_floor_mask(layout: StateLayout) -> np.ndarray:
    """Return whether the agent can act in each state, which excludes walls and exits."""
    return ~np.isin(_list_symbols(layout), [WALL, *layout.exit_labels])


def compute_greedy_path(layout: StateLayout, q_values: np.ndarray) -> list[Cell]:
    """Return the cells that the greedy policy visits from the first start cell if it never slips.

    The path ends at an exit, or before it would hit a wall, leave the grid or repeat a cell.
    """
    row_count, column_count = len(layout.rows), len(layout.rows[0])
    policy = q_values.argmax(axis=1).tolist()
    row, column = divmod("".join(layout.rows).index(START), column_count)
    path = {(row, column): None}  # an ordered set
    while layout.rows[row][column] not in layout.exit_labels:
        row_offset, column_offset = _get_direction(layout, policy[row * column_count + column])
        row, column = row + row_offset, column + column_offset
        is_inside = 0 <= row < row_count and 0 <= column < column_count
        if not is_inside or layout.rows[row][column] == WALL or (row, column) in path:
            break
        path[row, column] = None
    return list(path)


def draw_grid_plot(
    layout: StateLayout, values: np.ndarray, scale: ColorScale, title: str, show_policy: bool
) -> Image.Image:
    """Draw `values` [state, action] as colors and, if the cells are large enough, as numbers.

    `show_policy` adds the greedy path and, in large cells, the greedy action of each state.
    """
    row_count, column_count = len(layout.rows), len(layout.rows[0])
    cell_size = TARGET_GRID_SIZE // max(row_count, column_count)
    cell_size = min(max(cell_size, MIN_CELL_SIZE), MAX_CELL_SIZE)
    canvas = Canvas(
        width=max(column_count * cell_size + 2 * MARGIN, MIN_IMAGE_WIDTH),
        height=row_count * cell_size + TITLE_HEIGHT + COLORBAR_HEIGHT,
    )
    left = (canvas.image.width - column_count * cell_size) // 2
    canvas.draw_text(canvas.image.width / 2, TITLE_HEIGHT / 2, title, 16)
    canvas.draw_colorbar(scale)

    direction_values = values[:, layout.actions]
    direction_colors = scale.compute_colors(direction_values)
    canvas.draw_pixels(left, TITLE_HEIGHT, _render_cells(layout, direction_colors, cell_size))

    def compute_center(cell: Cell) -> Point:
        row, column = cell
        return left + (column + 0.5) * cell_size, TITLE_HEIGHT + (row + 0.5) * cell_size

    path = compute_greedy_path(layout, values) if show_policy else []
    show_value_labels = cell_size >= MIN_CELL_SIZE_FOR_VALUE_LABELS
    if len(path) > 1 and not show_value_labels:  # a line would cover the numbers
        canvas.draw.line(
            [compute_center(cell) for cell in path], PATH_COLOR, max(1, cell_size // 6)
        )
    if cell_size < MIN_CELL_SIZE_FOR_SYMBOLS:
        return canvas.image

    floor_mask = compute_floor_mask(layout)
    for state, symbol in enumerate("".join(layout.rows)):
        cell = divmod(state, column_count)
        center = compute_center(cell)
        if symbol in layout.exit_labels:
            exit_label = layout.exit_labels[symbol] if show_value_labels else symbol
            canvas.draw_text(*center, exit_label, min(cell_size // 2, 20))
        elif symbol == START:
            _draw_start_marker(canvas, center, cell_size)
        if show_value_labels and floor_mask[state]:
            _draw_value_labels(
                canvas, center, cell_size, direction_values[state], direction_colors[state]
            )
            if show_policy:
                direction = _get_direction(layout, int(values[state].argmax()))
                _draw_greedy_action(canvas, center, cell_size, direction, is_on_path=cell in path)
    return canvas.image


def _list_symbols(layout: StateLayout) -> np.ndarray:
    """Return the map symbol of each state."""
    return np.array(list("".join(layout.rows)))


def _get_direction(layout: StateLayout, action: int) -> tuple[int, int]:
    """Return the row offset and the column offset of `action`."""
    return ACTION_OFFSETS[layout.actions.index(action)]


def _render_cells(layout: StateLayout, direction_colors: np.ndarray, cell_size: int) -> np.ndarray:
    """Return the RGB pixels of the grid from the colors [state, direction, 3] of its triangles."""
    row_count, column_count = len(layout.rows), len(layout.rows[0])
    diagonal_colors = np.full((len(direction_colors), 1, 3), WHITE, np.uint8)
    palettes = np.concatenate([direction_colors, diagonal_colors], axis=1)
    palettes[~compute_floor_mask(layout)] = EXIT_COLOR
    palettes[_list_symbols(layout) == WALL] = GRAY

    tiles = palettes.take(_compute_palette_indices(cell_size), axis=1)
    tiles = tiles.reshape(row_count, column_count, cell_size, cell_size, 3)
    pixels = tiles.swapaxes(1, 2).reshape(row_count * cell_size, column_count * cell_size, 3)
    if cell_size >= MIN_CELL_SIZE_FOR_GRID_LINES:
        pixels[::cell_size] = pixels[:, ::cell_size] = BLACK
        pixels[-1] = pixels[:, -1] = BLACK
    return pixels


def _compute_palette_indices(cell_size: int) -> np.ndarray:
    """Return the direction index of each pixel of a cell, or 4 on the diagonal lines."""
    y, x = np.mgrid[:cell_size, :cell_size] - (cell_size - 1) / 2
    projections = [
        y * row_offset + x * column_offset for row_offset, column_offset in ACTION_OFFSETS
    ]
    is_on_line = (abs(x) == abs(y)) & (cell_size >= MIN_CELL_SIZE_FOR_GRID_LINES)
    return np.where(is_on_line, len(ACTION_OFFSETS), np.argmax(projections, axis=0))


def _draw_start_marker(canvas: Canvas, center: Point, cell_size: int) -> None:
    x, y = (coordinate - cell_size / 2 + 10 for coordinate in center)
    canvas.draw.circle((x, y), 8, WHITE, BLACK)
    canvas.draw_text(x, y, START, 12)


def _draw_value_labels(
    canvas: Canvas,
    center: Point,
    cell_size: int,
    direction_values: np.ndarray,
    direction_colors: np.ndarray,
) -> None:
    for index, (row_offset, column_offset) in enumerate(ACTION_OFFSETS):
        x = center[0] + 0.32 * cell_size * column_offset
        y = center[1] + 0.36 * cell_size * row_offset
        text = format_compact_number(direction_values[index])
        canvas.draw_text(x, y, text, cell_size // 8, select_text_color(direction_colors[index]))


def _draw_greedy_action(
    canvas: Canvas, center: Point, cell_size: int, direction: tuple[int, int], is_on_path: bool
) -> None:
    if is_on_path:
        canvas.draw.circle(center, cell_size / 8, PATH_COLOR, WHITE)
        canvas.draw_arrow(*center, direction, cell_size / 12, WHITE)
    else:
        canvas.draw.circle(center, cell_size / 12, WHITE, WHITE)
        canvas.draw_arrow(*center, direction, cell_size / 18, GRAY)
