"""Showing episodes in a window."""

from collections.abc import Iterable
from contextlib import redirect_stdout

from dqn.utils.errors import UsageError
from dqn.visualization.frames import PlaybackFrame, generate_captioned_images


def show_in_window(frames: Iterable[PlaybackFrame], fps: float) -> None:
    """Show `frames` until they end or the user closes the window."""
    with redirect_stdout(None):  # pygame prints a banner
        import pygame  # slow to import

    try:
        pygame.display.init()
        if pygame.display.get_driver() == "offscreen":
            raise pygame.error
    except pygame.error as error:
        raise UsageError("There is no display for a window. Use --text or --video FILE.") from error
    try:
        pygame.display.set_caption("dqn")
        clock = pygame.time.Clock()
        window = None
        for image in generate_captioned_images(frames, fps):
            if window is None:
                window = pygame.display.set_mode(image.size)
            window.blit(pygame.image.frombytes(image.tobytes(), image.size, "RGB"))
            pygame.display.flip()
            if any(event.type == pygame.QUIT for event in pygame.event.get()):
                return
            clock.tick(fps)
    finally:
        pygame.display.quit()
