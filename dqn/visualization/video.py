"""Writing MP4 and GIF files."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from dqn.utils.errors import UsageError
from dqn.utils.files import report_write_errors, write_atomically
from dqn.visualization.frames import PlaybackFrame, generate_captioned_images

MAX_GIF_PIXELS = 10**9  # a GIF is assembled in memory, at one byte per pixel
MIN_GIF_FRAME_MILLISECONDS = 20  # browsers replace a shorter frame delay with a longer default


def write_video(frames: Iterable[PlaybackFrame], path: Path, fps: float) -> None:
    """Write `frames` atomically as an MP4 or a GIF, depending on the suffix of `path`."""
    write_images = {".mp4": _write_mp4, ".gif": write_gif}.get(path.suffix.lower())
    if write_images is None:
        raise UsageError(f"The name of a video must end in .mp4 or .gif, not {path.name}.")
    with report_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as file:
        write_images(generate_captioned_images(frames, fps), file, fps)


def write_gif(images: Iterable[Image.Image], file: BinaryIO, fps: float) -> None:
    """Write `images` as a looping GIF."""
    quantized_images = []
    for image in images:
        quantized_images.append(image.quantize(method=Image.Quantize.FASTOCTREE))
        if len(quantized_images) * image.width * image.height > MAX_GIF_PIXELS:
            raise UsageError(
                f"The GIF exceeds the limit of {MAX_GIF_PIXELS:,} pixels. Use .mp4, or lower "
                "eval.max_steps."
            )
    quantized_images[0].save(
        file,
        "GIF",
        save_all=True,
        append_images=quantized_images[1:],
        duration=max(MIN_GIF_FRAME_MILLISECONDS, 1000 / fps),
        loop=0,
        optimize=False,
    )


def _write_mp4(images: Iterable[Image.Image], file: BinaryIO, fps: float) -> None:
    import av  # slow to import

    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("h264", Fraction(fps).limit_denominator(100))
        encoder = stream.codec_context
        encoder.options = {"preset": "veryfast"}
        for image in images:
            if not encoder.is_open:
                encoder.width, encoder.height = image.size
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())  # flushes the encoder
