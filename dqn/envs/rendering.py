"""Recording the frames that an environment renders."""

from copy import copy
from typing import Any, Literal, NamedTuple

import gymnasium as gym

from dqn.core.vector_env import VectorEnv
from dqn.utils.errors import UsageError

RenderMode = Literal["ansi", "rgb_array"]

DEFAULT_RENDER_FPS = 30


class FrameRecorder(NamedTuple):
    """A batch of one environment that appends a frame to `frames` at every reset and step."""

    envs: VectorEnv
    frames: list[Any]  # RGB arrays or strings; None if the environment cannot render text
    fps: float


class RecordFrames(gym.Wrapper[Any, Any, Any, Any]):
    """Renders after each reset and step, so that the final frame precedes the automatic reset.

    `render_mode` replaces the mode of an existing instance, only while a frame is rendered.
    """

    def __init__(self, env: gym.Env[Any, Any], render_mode: RenderMode | None = None) -> None:
        super().__init__(env)
        self._frames: list[Any] = []
        self._frame_mode = render_mode or env.render_mode

    def create_recorder(self, envs: VectorEnv, render_mode: RenderMode) -> FrameRecorder:
        """Return the recorder of `envs`, which steps this wrapper, or raise `UsageError`."""
        if render_mode == "rgb_array" and self._frame_mode != render_mode:
            envs.close()
            raise UsageError(
                "This environment renders no images: it needs render_mode='rgb_array', which a "
                "factory must set itself. dqn play --text still works."
            )
        fps = self.metadata.get("render_fps", DEFAULT_RENDER_FPS)
        return FrameRecorder(envs, self._frames, fps)

    def reset(self, **kwargs: Any) -> Any:
        result = self.env.reset(**kwargs)
        self._record_frame()
        return result

    def step(self, action: object) -> Any:
        result = self.env.step(action)
        self._record_frame()
        return result

    def _record_frame(self) -> None:
        if self._frame_mode == self.render_mode:
            self._frames.append(copy(self.render()) if self.render_mode else None)
            return
        base_env = self.unwrapped
        own_mode, base_env.render_mode = base_env.render_mode, self._frame_mode
        try:
            self._frames.append(copy(self.render()))
        finally:
            base_env.render_mode = own_mode
