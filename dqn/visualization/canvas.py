"""Drawing primitives on Pillow, which imports and draws in a tenth of Matplotlib's time."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dqn.visualization.colors import BLACK, WHITE, Color, ColorScale

COLORBAR_HEIGHT = 64  # in pixels, with its labels
MAX_COLORBAR_WIDTH = 360


class Canvas:
    """A white RGB `image`. Coordinates are pixels from its top left corner."""

    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), WHITE)
        self.draw = ImageDraw.Draw(self.image)

    def draw_text(
        self, x: float, y: float, text: str, font_size: int, color: Color = BLACK
    ) -> None:
        """Draw `text` centered on (`x`, `y`)."""
        mask = _render_text_mask(text, font_size)
        self.image.paste(color, (round(x - mask.width / 2), round(y - mask.height / 2)), mask)

    def draw_pixels(self, left: int, top: int, pixels: np.ndarray) -> None:
        """Copy the uint8 array `pixels` [height, width, 3] into the image."""
        self.image.paste(Image.fromarray(pixels), (left, top))

    def draw_cells(self, left: int, top: int, colors: np.ndarray, cell_size: int) -> None:
        """Draw a square of `cell_size` pixels for each of `colors` [row, column, 3]."""
        self.draw_pixels(left, top, colors.repeat(cell_size, axis=0).repeat(cell_size, axis=1))

    def draw_arrow(
        self, x: float, y: float, direction: Sequence[int], size: float, color: Color
    ) -> None:
        """Draw an arrowhead centered on (`x`, `y`). `direction` is (row offset, column offset)."""
        tip_dy, tip_dx = size * direction[0], size * direction[1]
        base_x, base_y = x - 0.6 * tip_dx, y - 0.6 * tip_dy
        base_corners = [
            (base_x + 0.7 * sign * tip_dy, base_y + 0.7 * sign * tip_dx) for sign in (-1, 1)
        ]
        self.draw.polygon([(x + tip_dx, y + tip_dy), *base_corners], color)

    def draw_colorbar(self, scale: ColorScale) -> None:
        """Draw a labeled colorbar in the bottom `COLORBAR_HEIGHT` pixels."""
        width = min(MAX_COLORBAR_WIDTH, self.image.width - 80)
        left = (self.image.width - width) // 2
        top = self.image.height - COLORBAR_HEIGHT + 10
        gradient = scale.compute_colors(np.linspace(scale.low, scale.high, width))
        self.draw_pixels(left, top, np.tile(gradient, (12, 1, 1)))
        for fraction in (0, 0.5, 1):
            value = scale.low + fraction * (scale.high - scale.low)
            self.draw_text(left + fraction * width, top + 22, format_compact_number(value), 12)
        self.draw_text(left + width / 2, top + 40, scale.label, 13)


def format_compact_number(value: float) -> str:
    """Return `value` in about four characters."""
    if abs(value) < 9.995:
        return f"{value:z.2f}"
    if abs(value) < 99.95:
        return f"{value:z.1f}"
    return f"{value:z.0f}"


@cache
def _load_font(font_size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(font_size)


@lru_cache(maxsize=4096)
def _render_text_mask(text: str, font_size: int) -> Image.Image:
    """Return `text` as an alpha mask. It is cached, since text dominates the cost of a plot."""
    font = _load_font(font_size)
    mask = Image.new("L", (int(font.getlength(text)) + 2, int(1.4 * font_size)))
    center = (mask.width / 2, mask.height / 2)
    ImageDraw.Draw(mask).text(center, text, 255, font, anchor="mm")
    return mask
