"""Plotting the Q-values during and after a run."""

import io
from time import perf_counter

import numpy as np
from PIL import Image

from dqn.core.state import SavedState, State
from dqn.envs.layout import StateLayout
from dqn.mdp.exact_evaluation import ExactEvaluator
from dqn.training.hooks.base import Hook
from dqn.training.hooks.metrics import MetricsWriter
from dqn.training.trainer import Trainer
from dqn.utils.files import write_atomically
from dqn.visualization.plots import draw_plots, draw_value_snapshots
from dqn.visualization.video import write_gif

MAX_ANIMATED_CELLS = 2500
MAX_HISTORY_LENGTH = 200
ANIMATION_FRAME_COUNT = 24
ANIMATION_FPS = 3
FINAL_FRAME_REPEATS = 6
# Plots during the run may take this many seconds, plus this fraction of the elapsed time.
BASE_PLOT_BUDGET_SECONDS = 0.05
MAX_PLOT_TIME_FRACTION = 0.1


class PlotWriter(Hook):
    """Writes values.png, error.png and values.gif, and sends plots to TensorBoard.

    Without a `layout` it draws nothing.
    """

    state_key = "plot_writer"

    def __init__(
        self,
        layout: StateLayout | None,
        exact_evaluator: ExactEvaluator | None,
        metrics_writer: MetricsWriter,
    ) -> None:
        self._layout = layout
        self._exact_evaluator = exact_evaluator
        self._metrics_writer = metrics_writer
        self._history: list[tuple[int, int, np.ndarray]] = []  # steps, episodes and Q-table
        self._start_time = perf_counter()
        self._plot_seconds = 0.0

    def on_log(self, trainer: Trainer) -> None:
        if self._layout is None or trainer.is_finished:
            return
        self._extend_history(trainer, self._layout)
        start_time = perf_counter()
        elapsed_seconds = start_time - self._start_time
        budget_seconds = BASE_PLOT_BUDGET_SECONDS + MAX_PLOT_TIME_FRACTION * elapsed_seconds
        if trainer.state.evaluation_pending and self._plot_seconds < budget_seconds:
            self._log_plots(trainer, self._layout)
            self._plot_seconds += perf_counter() - start_time

    def on_results_saved(self, trainer: Trainer) -> None:
        if self._layout is None:
            return
        self._extend_history(trainer, self._layout)
        for name, png in self._log_plots(trainer, self._layout).items():
            with write_atomically(trainer.run_directory / f"{name}.png") as file:
                file.write(png)
        if len(self._history) > 1:
            # The values change fastest at first, so the frames are spaced logarithmically.
            positions = np.geomspace(1, len(self._history), ANIMATION_FRAME_COUNT).round()
            snapshots = [self._history[int(position) - 1] for position in np.unique(positions)]
            frames = draw_value_snapshots(self._layout, snapshots)
            frames += [frames[-1]] * FINAL_FRAME_REPEATS
            with write_atomically(trainer.run_directory / "values.gif") as file:
                write_gif(frames, file, ANIMATION_FPS)

    def get_state(self) -> State:
        return {"history": self._history}

    def set_state(self, state: SavedState) -> None:
        self._history = state["history"]

    def _extend_history(self, trainer: Trainer, layout: StateLayout) -> None:
        agent = trainer.agent
        if layout.kind != "grid" or agent.spaces.num_states > MAX_ANIMATED_CELLS:
            return
        self._history.append((agent.steps, agent.episodes, agent.q_table()))
        if len(self._history) > MAX_HISTORY_LENGTH:  # the animation uses few of the late entries
            del self._history[MAX_HISTORY_LENGTH // 2 : -1 : 2]

    def _log_plots(self, trainer: Trainer, layout: StateLayout) -> dict[str, bytes]:
        """Send the current plots to TensorBoard, and return them as a dict of PNG bytes."""
        pngs = {}
        for name, image in draw_plots(trainer.agent, layout, self._exact_evaluator).items():
            pngs[name] = _encode_png(image)
            self._metrics_writer.event_writer.write_image(
                trainer.agent.steps, f"pictures/{name}", pngs[name], image.size
            )
        return pngs


def _encode_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
