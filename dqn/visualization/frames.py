"""The frames of an episode, and their conversion to text and to captioned images."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from dqn.utils.arithmetic import divide_rounding_up
from dqn.utils.formatting import format_count
from dqn.visualization.canvas import Canvas

MIN_IMAGE_WIDTH = 320
CAPTION_HEIGHT = 28
MAX_PRINTED_OBSERVATION_SIZE = 16

type EndReason = Literal["terminated", "truncated"]


class PlaybackFrame(NamedTuple):
    """The state of an episode after `step` steps. Step 0 is the reset, which has no action."""

    rendering: np.ndarray | str | None  # an RGB image or ANSI text; None without a text renderer
    observation: np.ndarray  # flattened
    step: int = 0
    action: int | list[int] | str | None = None  # an element of the action space, or its name
    reward: float = 0.0
    episode_return: float = 0.0  # the sum of the rewards so far
    end_reason: EndReason | None = None


def print_frames(frames: Iterable[PlaybackFrame]) -> None:
    """Print each step and its text rendering. Without one, print the observation if it is short."""
    for frame in frames:
        line = "start"
        if frame.step:
            line = (
                f"step {frame.step}: action {frame.action}, reward {frame.reward:g}, "
                f"return {frame.episode_return:g}"
            )
        if frame.rendering is None and len(frame.observation) <= MAX_PRINTED_OBSERVATION_SIZE:
            line += ", observation " + " ".join(f"{value:.3g}" for value in frame.observation)
        print(line)
        if frame.rendering is not None:
            print(str(frame.rendering).strip("\n"), end="\n\n")
        if frame.end_reason:
            steps = format_count(frame.step, "step")
            print(f"Episode {frame.end_reason} after {steps}: return {frame.episode_return:g}")


def generate_captioned_images(frames: Iterable[PlaybackFrame], fps: float) -> Iterator[Image.Image]:
    """Yield an image for each of `frames`. The last one of an episode repeats for one second."""
    for frame in frames:
        repeat_count = max(1, round(fps)) if frame.end_reason else 1
        yield from itertools.repeat(_draw_captioned_image(frame), repeat_count)


def _draw_captioned_image(frame: PlaybackFrame) -> Image.Image:
    """Return the upscaled rendering above a caption. H.264 requires an even width and height."""
    image = Image.fromarray(np.asarray(frame.rendering))
    zoom = divide_rounding_up(MIN_IMAGE_WIDTH, image.width)
    width, height = zoom * image.width, zoom * image.height
    canvas = Canvas(width + width % 2, height + height % 2 + CAPTION_HEIGHT)
    canvas.image.paste(image.resize((width, height), Image.Resampling.NEAREST))
    caption = f"step {frame.step}    reward {frame.reward:g}    return {frame.episode_return:g}"
    canvas.draw_text(width / 2, height + CAPTION_HEIGHT / 2, caption, 16)
    return canvas.image
