"""The strategy chart of Blackjack."""

import numpy as np
from PIL import Image

from dqn.core.agent import Agent
from dqn.visualization.canvas import COLORBAR_HEIGHT, Canvas
from dqn.visualization.colors import BLACK, BLUE_TO_RED, ColorScale, select_text_color

PLAYER_SUMS = range(21, 11, -1)  # below 12, a hit cannot bust
DEALER_CARDS = (*range(2, 11), 1)  # 1 is the ace
STICK_ACTION = 0
HIT_ACTION = 1

CELL_SIZE = 30  # these lengths are in pixels
LEFT_MARGIN = 70
TOP_MARGIN = 100
PANEL_SIZE = 10 * CELL_SIZE
PANEL_STRIDE = LEFT_MARGIN + PANEL_SIZE

GAP_COLOR_SCALE = ColorScale(BLUE_TO_RED, -0.5, 0.5, "Q(hit) - Q(stick)      H: hit      S: stick")


def compute_action_gaps(agent: Agent) -> np.ndarray:
    """Return Q(hit) - Q(stick) as [usable ace, player's sum, dealer's card]."""
    aces, sums, cards = np.meshgrid([0, 1], PLAYER_SUMS, DEALER_CARDS, indexing="ij")
    q_values = agent.q_values((sums.ravel(), cards.ravel(), aces.ravel()))
    return (q_values[:, HIT_ACTION] - q_values[:, STICK_ACTION]).reshape(aces.shape)


def draw_blackjack_plot(action_gaps: np.ndarray, title: str) -> Image.Image:
    """Draw the result of `compute_action_gaps`, in a panel without and one with a usable ace."""
    canvas = Canvas(2 * PANEL_STRIDE + 20, TOP_MARGIN + PANEL_SIZE + COLORBAR_HEIGHT)
    canvas.draw_text(canvas.image.width / 2, 20, title, 16)
    canvas.draw_colorbar(GAP_COLOR_SCALE)
    for index, panel_title in enumerate(("with no usable ace", "with a usable ace")):
        left = LEFT_MARGIN + index * PANEL_STRIDE
        _draw_panel(canvas, left, TOP_MARGIN, action_gaps[index], panel_title)
    return canvas.image


def _draw_panel(canvas: Canvas, left: int, top: int, action_gaps: np.ndarray, title: str) -> None:
    colors = GAP_COLOR_SCALE.compute_colors(action_gaps)
    canvas.draw_cells(left, top, colors, CELL_SIZE)
    canvas.draw.rectangle((left, top, left + PANEL_SIZE, top + PANEL_SIZE), outline=BLACK)
    canvas.draw_text(left + PANEL_SIZE / 2, top - 50, title, 15)
    canvas.draw_text(left + PANEL_SIZE / 2, top - 30, "dealer shows", 13)
    canvas.draw_text(left - 22, top - 11, "total", 13)
    for row, player_sum in enumerate(PLAYER_SUMS):
        canvas.draw_text(left - 16, top + (row + 0.5) * CELL_SIZE, str(player_sum), 13)
    for column, card in enumerate(DEALER_CARDS):
        card_name = "A" if card == 1 else str(card)
        canvas.draw_text(left + (column + 0.5) * CELL_SIZE, top - 11, card_name, 13)
    for (row, column), action_gap in np.ndenumerate(action_gaps):
        x, y = left + (column + 0.5) * CELL_SIZE, top + (row + 0.5) * CELL_SIZE
        action_letter = "H" if action_gap > 0 else "S"
        canvas.draw_text(x, y, action_letter, 14, select_text_color(colors[row, column]))
