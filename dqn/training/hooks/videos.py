"""Recording an early and a late episode of a run."""

from contextlib import closing

from dqn.core.rng import derive_seed, fork_global_generators
from dqn.core.state import SavedState, State
from dqn.evaluation.evaluator import Evaluator
from dqn.evaluation.playback import generate_episode_frames
from dqn.evaluation.step_limit import select_step_limit
from dqn.training.hooks.base import Hook
from dqn.training.trainer import Trainer
from dqn.visualization.video import write_video

MAX_EARLY_VIDEO_STEPS = 300  # an untrained agent may never finish its episode


class VideoWriter(Hook):
    """With the `record` setting, writes a video at the first log step and one at the end."""

    state_key = "video_writer"

    def __init__(self, evaluator: Evaluator) -> None:
        self._env_spec = evaluator.env_spec
        self._seed = derive_seed(evaluator.seed, 0)
        self._has_early_video = False

    def on_log(self, trainer: Trainer) -> None:
        is_due = trainer.config.run.record and not self._has_early_video and not trainer.is_finished
        if is_due and trainer.are_envs_ready_to_suspend():
            self._has_early_video = True
            epsilon, _ = trainer.agent.get_exploration_parameters()
            self._record_episode(trainer, "early", epsilon, MAX_EARLY_VIDEO_STEPS)

    def on_results_saved(self, trainer: Trainer) -> None:
        run = trainer.config.run
        if run.record:
            longest_episode = trainer.state.episode_statistics.longest_length
            max_steps = select_step_limit(run.eval, self._env_spec, longest_episode)
            self._record_episode(trainer, "late", run.eval.epsilon, max_steps)

    def get_state(self) -> State:
        return {"has_early_video": self._has_early_video}

    def set_state(self, state: SavedState) -> None:
        self._has_early_video = state["has_early_video"]

    def _record_episode(self, trainer: Trainer, name: str, epsilon: float, max_steps: int) -> None:
        path = trainer.run_directory / f"{name}.{trainer.config.run.record}"
        wrapper_state = trainer.envs.get_wrapper_state()
        with trainer.suspend_envs(), fork_global_generators(self._seed):
            recorder = self._env_spec.create_recorder("rgb_array")
            with closing(recorder.envs):
                recorder.envs.set_wrapper_state(wrapper_state, frozen=True)
                frames = generate_episode_frames(
                    trainer.agent, recorder, epsilon, max_steps, self._seed
                )
                write_video(frames, path, recorder.fps)
