"""Colors, and the scales that map numbers to them."""

from typing import NamedTuple, Self

import numpy as np

type Color = tuple[int, int, int]

BLACK = (20, 20, 20)
WHITE = (255, 255, 255)
GRAY = (95, 95, 100)

# Both colormaps are colorblind-safe.
VIRIDIS = "440154 472d7b 3b528b 2c728e 21918c 28ae80 5ec962 addc30 fde725"  # Smith, van der Walt
BLUE_TO_RED = "2166ac 4393c3 92c5de d1e5f0 f7f7f7 fddbc7 f4a582 d6604d b2182b"  # ColorBrewer's RdBu

MIN_ERROR_LIMIT = 0.01  # so that rounding noise does not look like an error
MAX_DARK_LUMINANCE = 125


class ColorScale(NamedTuple):
    """A linear mapping from the numbers between `low` and `high` to a colormap."""

    colormap: str  # evenly spaced hexadecimal RGB colors
    low: float
    high: float
    label: str

    @classmethod
    def from_values(cls, values: np.ndarray, label: str) -> Self:
        """Return a sequential scale that covers `values`."""
        low, high = float(values.min()), float(values.max())
        return cls(VIRIDIS, low, high if high > low else low + 1, label)

    @classmethod
    def from_errors(cls, errors: np.ndarray, label: str) -> Self:
        """Return a diverging scale that is centered on 0 and covers `errors`."""
        limit = max(float(np.abs(errors).max()), MIN_ERROR_LIMIT)
        return cls(BLUE_TO_RED, -limit, limit, label)

    def compute_colors(self, values: np.ndarray) -> np.ndarray:
        """Return the uint8 RGB colors [..., 3] of `values`, which are clipped to the scale."""
        stop_colors = np.frombuffer(bytes.fromhex(self.colormap), np.uint8).reshape(-1, 3)
        stop_values = np.linspace(self.low, self.high, len(stop_colors))
        channels = [np.interp(values, stop_values, channel) for channel in stop_colors.T]
        return np.stack(channels, axis=-1).astype(np.uint8)


def select_text_color(background: np.ndarray) -> Color:
    """Return black or white, whichever is readable on the RGB color `background`."""
    red, green, blue = map(int, background)
    luminance = 0.3 * red + 0.59 * green + 0.11 * blue
    return BLACK if luminance > MAX_DARK_LUMINANCE else WHITE
