"""Playing back a saved agent as text, as a video and in a window."""

import re
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import dqn
from dqn.cli import main
from dqn.envs.atari import create_atari_spec
from dqn.envs.settings import AtariSettings
from tests.helpers import create_seed

BREAKOUT_PADDLE_ROW = 76  # in an 84x84 frame


def test_text_playback_prints_actions_rewards_and_return(train, capsys):
    run = train("value_iteration", "cliff")
    assert main(["play", str(run.dir), "--text", "seed=3", "--episodes", "2"]) == 0
    output = capsys.readouterr().out
    assert re.findall(r"reward -1, return -(\d)", output) == list("1234567") * 2
    assert re.findall(r"action (\w+)", output)[:7] == ["up", *["right"] * 5, "down"]
    assert output.endswith("S C C C C @\n\nEpisode terminated after 7 steps: return -7\n")


def test_text_playback_prints_observation_without_ansi_render_mode(train, capsys):
    dqn.play(train("random", "cartpole", total_steps=1).dir, text=True, eval={"max_steps": 2})
    output = capsys.readouterr().out
    assert re.search(r"return 2, observation( \S+){4}\nEpisode truncated after 2 steps", output)


@pytest.mark.parametrize(("env", "fps"), [("taxi", 4), ("cartpole", 50), ("pong", 15)])
def test_mp4_is_written_without_a_display(train, monkeypatch, env, fps):
    monkeypatch.delenv("DISPLAY", raising=False)
    run = train("random", env, total_steps=1, num_envs=1, eval={"max_steps": 6, "episodes": 1})
    assert main(["play", str(run.dir), "--video", "videos/a b.mp4"]) == 0
    with av.open("videos/a b.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert len(frames) == 6 + fps  # the reset, five steps, and the last step for one second
    assert frames[3].std() > 10


def test_recorded_atari_frames_match_observations():
    recorder = create_atari_spec(AtariSettings("breakout", noop_max=30)).create_recorder(
        "rgb_array"
    )
    with closing(recorder.envs) as envs:
        envs.reset(create_seed())
        for actions in np.random.default_rng(0).integers(4, size=(100, 1)):
            envs.step_async(actions)
            observed_frame = envs.step_wait().next_observations[0, -1]
            grayscale_image = Image.fromarray(recorder.frames[-1]).convert("L")
            recorded_frame = np.array(grayscale_image.resize((84, 84), Image.Resampling.BOX))
            observed_paddle = observed_frame[BREAKOUT_PADDLE_ROW] > 50
            recorded_paddle = recorded_frame[BREAKOUT_PADDLE_ROW] > 50
            assert np.count_nonzero(observed_paddle != recorded_paddle) <= 2


def test_window_playback_returns_episode_returns(train, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert dqn.play(train("value_iteration", "cliff").dir, fps=1000) == [-7]


def test_invalid_video_suffix_and_missing_display_raise_usage_errors(train, monkeypatch):
    run = train("value_iteration", "cliff")
    with pytest.raises(dqn.UsageError, match=r"\.mp4 or \.gif"):
        dqn.play(run.dir, video="video.avi")
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    with pytest.raises(dqn.UsageError, match="--text or --video"):
        dqn.play(run.dir)
    assert [path.name for path in Path().iterdir()] == ["runs"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": True, "video": "a.mp4"}, "text=True and video='a.mp4' are mutually exclusive"),
        ({"episodes": 0}, "episodes must be at least 1, not 0"),
        ({"fps": 0.01}, "fps must be between 0.1 and 1000, not 0.01"),
    ],
)
def test_invalid_play_argument_is_named_before_loading_the_run(arguments, message):
    with pytest.raises(dqn.UsageError, match=message):
        dqn.play("missing_run", **arguments)
