"""Writing video files."""

from pathlib import Path

import numpy as np
import pytest

from dqn.utils.errors import UsageError
from dqn.visualization.frames import PlaybackFrame
from dqn.visualization.video import write_video

FRAME = PlaybackFrame(rendering=np.zeros((30, 40, 3), np.uint8), observation=np.zeros(1))


@pytest.mark.parametrize("file_name", ["video.mp4", "video.gif"])
def test_failed_write_preserves_existing_file(file_name):
    def generate_frames():
        yield FRAME
        raise RuntimeError("render failed")

    path = Path(file_name)
    path.write_bytes(b"previous content")
    with pytest.raises(RuntimeError, match="render failed"):
        write_video(generate_frames(), path, fps=4)
    assert list(Path().iterdir()) == [path]
    assert path.read_bytes() == b"previous content"


def test_gif_above_pixel_limit_is_rejected(monkeypatch):
    monkeypatch.setattr("dqn.visualization.video.MAX_GIF_PIXELS", 100_000)
    with pytest.raises(UsageError, match="limit of 100,000 pixels"):
        write_video([FRAME, FRAME], Path("video.gif"), fps=4)
