"""Playing back episodes of an agent's greedy policy."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

import numpy as np

from dqn.core.agent import Agent
from dqn.core.loop import generate_steps
from dqn.core.rng import create_run_seeds, derive_seed, fork_global_generators
from dqn.core.spaces import Observations, Spaces
from dqn.envs.rendering import FrameRecorder
from dqn.envs.spec import EnvOrFactory
from dqn.evaluation.greedy_policy import GreedyPolicy
from dqn.evaluation.step_limit import select_step_limit
from dqn.storage.import_policy import Allow
from dqn.storage.saved_run import open_saved_run
from dqn.utils.errors import UsageError
from dqn.utils.files import PathLike
from dqn.visualization.frames import EndReason, PlaybackFrame, print_frames
from dqn.visualization.video import write_video
from dqn.visualization.window import show_in_window

MIN_FPS = 0.1
MAX_FPS = 1000


def play(
    path: PathLike,
    *,
    video: PathLike | None = None,
    text: bool = False,
    episodes: int = 1,
    fps: float | None = None,
    factory: EnvOrFactory | None = None,
    allow: Allow = (),
    device: str = "auto",
    **overrides: object,
) -> list[float]:
    """Show episodes of a saved agent's greedy policy in a window, as text or in a video file.

    Args:
        path: A run directory, or a policy file in one, such as `best.safetensors`.
        video: An `.mp4` or `.gif` file to write instead of opening a window. This needs no display.
        text: Whether to print each step instead of opening a window. It excludes `video`.
        episodes: The number of episodes.
        fps: Steps per second in the window or the video, from 0.1 to 1000. The default is the
            environment's frame rate.
        factory: An environment, or a function that creates one. It is required if the run was
            trained with either, unless `env.id` is overridden.
        allow: The modules that the run may import for its components or its environment, as a
            list or a comma-separated string. By default it imports none.
        device: The device of a network: "auto", "cpu", "cuda", "cuda:N" or "mps".
        **overrides: New values for `seed` and for the sections `eval` and `env`, such as
            `eval={"max_steps": 200}`. The observation and action spaces must not change.

    Returns:
        The return of each episode that finished. Closing the window ends the playback early.

    Raises:
        UsageError: The run cannot be loaded, an argument is invalid, or there is no display for
            the window.
    """
    if text and video:
        raise UsageError(f"text=True and video={str(video)!r} are mutually exclusive.")
    if episodes < 1:
        raise UsageError(f"episodes must be at least 1, not {episodes}.")
    if fps is not None and not MIN_FPS <= fps <= MAX_FPS:
        raise UsageError(f"fps must be between {MIN_FPS} and {MAX_FPS}, not {fps}.")
    agent, config, env_spec, metadata = open_saved_run(path, factory, allow, device, overrides)
    epsilon = config.run.eval.epsilon
    max_steps = select_step_limit(config.run.eval, env_spec, metadata.longest_episode)
    evaluation_seed = create_run_seeds(config.run.seed).evaluation
    episode_returns: list[float] = []

    def generate_frames() -> Iterator[PlaybackFrame]:
        for episode_index in range(episodes):
            seed = derive_seed(evaluation_seed, episode_index)
            for frame in generate_episode_frames(agent, recorder, epsilon, max_steps, seed):
                if env_spec.layout and isinstance(frame.action, int):
                    frame = frame._replace(action=env_spec.layout.action_names[frame.action])
                yield frame
            episode_returns.append(frame.episode_return)

    with closing(env_spec), fork_global_generators(evaluation_seed), ExitStack() as exit_stack:
        recorder = env_spec.create_recorder("ansi" if text else "rgb_array")
        exit_stack.callback(recorder.envs.close)
        recorder.envs.set_wrapper_state(metadata.wrapper_state, frozen=True)
        if text:
            print_frames(generate_frames())
        elif video:
            write_video(generate_frames(), Path(video).expanduser(), fps or recorder.fps)
        else:
            show_in_window(generate_frames(), fps or recorder.fps)
    return episode_returns


def generate_episode_frames(
    agent: Agent,
    recorder: FrameRecorder,
    epsilon: float,
    max_steps: int,
    seed: np.random.SeedSequence,
) -> Iterator[PlaybackFrame]:
    """Run one epsilon-greedy episode, and yield a frame for its reset and for each step."""
    recorder.frames.clear()
    policy = GreedyPolicy(agent, epsilon, derive_seed(seed, 0))
    steps = generate_steps(policy, recorder.envs, derive_seed(seed, 1))
    episode_return = 0.0
    for step_count, step in enumerate(islice(steps, max_steps), start=1):
        if step_count == 1:
            first_observation = _flatten_observation(agent.spaces, step.observations)
            yield PlaybackFrame(recorder.frames.pop(0), first_observation)
        reward = float(step.reported_rewards[0])
        episode_return += reward
        end_reason: EndReason | None = None
        if step.terminated[0]:
            end_reason = "terminated"
        elif step.truncated[0] or step_count == max_steps:
            end_reason = "truncated"
        yield PlaybackFrame(
            rendering=recorder.frames.pop(0),
            observation=_flatten_observation(agent.spaces, step.next_observations),
            step=step_count,
            action=agent.spaces.decode_actions(step.actions)[0].tolist(),
            reward=reward,
            episode_return=episode_return,
            end_reason=end_reason,
        )
        if end_reason:
            return


def _flatten_observation(spaces: Spaces, observations: Observations) -> np.ndarray:
    """Return the first observation of a batch as a 1-D array."""
    return np.concatenate([leaf[0].ravel() for leaf in spaces.split_observations(observations)])
