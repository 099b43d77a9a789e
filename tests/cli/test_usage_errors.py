"""The error messages of `dqn train`."""

from pathlib import Path

import pytest

from dqn.cli import main


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("agent=q_lerning", "Did you mean 'q_learning'"),
        ("agent=DQN", "Did you mean 'dqn'"),
        ("env=cartpol", "Did you mean 'cartpole'"),
        ("env=xyz", "Choose from: acrobot, atari"),
        ("env=Taxi-v3", "Did you mean 'Taxi-v4'"),
        ("env=gym env.id=Acrobat-v1", "Did you mean 'Acrobot-v1'"),
        ("env=gym", "needs an id"),
        ("env=gym env.id=no_such_module:Env-v0", "No module named 'no_such_module'"),
        ("env=atari env.game=brekout", "Did you mean 'breakout'"),
        ("env=PongNoFrameskip-v4", "use env=atari env.game=Pong"),
        ("env=Pong-v4", "use env=atari env.game=Pong"),
        ("env=Pong", "env=ALE/Pong-v5"),
        ("env=gym env.id=MsPacman", "use env=atari env.game=MsPacman."),
        ("env=Pong-v5", "use env=atari env.game=Pong."),
        ("env=atari env.game=ALE/MsPacman-v5", "env.game=ms_pacman"),
        ("env=atari env.game=PongNoFrameskip-v4", "env.game=pong"),
        ("agent=mine.yaml", "use config=mine.yaml"),
        ("--config-name=mine", "Write config=PATH"),
        ("config=nowhere.yaml", "Cannot read nowhere.yaml"),
        ("resume=nowhere", "nowhere is not a run directory"),
        ("resum=a", "Did you mean 'resume'"),
        ("agent.learning_starts=0 total_steps=128", "is reached by one step of num_envs=128"),
        ("total_episodes=5 agent.learning_starts=1e6", "never update: total_episodes=5"),
        ("agent.hidden_sizes=[65536,65536,65536,65536,65536]", "Lower agent.hidden_sizes"),
        ("env=pong env.game=breakout", "start a new run with env=atari"),
        ("env=ALE/Breakout-v5 env.game=pong", "already specifies the game"),
        (f"env={__file__}", "use env=grid env.map="),
        ("agent.alpha=0.1", "Did you mean 'agent.learning_rate'"),
        ("episodes=100", "Did you mean 'total_episodes'"),
        ("env.is_rainy=true", "write env.kwargs.is_rainy"),
        ("env.kwargs.is_rainy=no", "must be true or false"),
        ("agent.exploration_initial_eps=0", "set agent.epsilon"),
        ("total_step=5", "Did you mean 'total_steps'"),
        ("gamma=0.9", "Did you mean 'agent.gamma'"),
        ("agnet=dqn", "Did you mean 'agent'"),
        ("agent.lerning_rate=1", "Did you mean 'agent.learning_rate'"),
        ("eval.episode=1", "Did you mean 'eval.episodes'"),
        ("agent.loss=hubber", "Did you mean 'huber'"),
        ("device=cdua", "Did you mean 'cuda'"),
        ("agent.gamma=1.5", "agent.gamma must be at most 1"),
        ("agent.gamma=nan", "agent.gamma must be a number"),
        ("agent.double=maybe", "agent.double must be true or false"),
        ("agent.hidden_sizes=wide", "must be a number"),
        ("total_steps=null", "needs a budget"),
        ("record=avi", "Choose from: mp4, gif"),
        ("env=bias record=gif", "renders no images"),
        ("env=grid", "needs a map"),
        ("env=grid env.map=nowhere.txt", "Cannot read the map nowhere.txt"),
        ("env=maze env.exits.S=3", "env.exits must be one letter"),
        ("env=maze env.exits.A=much", "env.exits.A must be a number"),
        ("agent=value_iteration env=cartpole", "needs the environment's model"),
        ("agent=double_q agent.trace_decay=0.5", "has no traces"),
        (
            "agent=sarsa env=cartpole agent.bin_ranges=null",
            "Dimension 1 of the observation is unbounded",
        ),
        ("agent=sarsa env=cartpole agent.bins=[2,2]", "needs 1 or 4 entries"),
        ("agent=sarsa env=cartpole agent.bins=10000", "Use fewer agent.bins"),
        ("agent.hidden_sizes=[64,0]", "must be at least 1"),
        ("agent.hidden_sizes=[64", "Cannot parse the value"),
        ("agent.algorithm=q_learning", "cannot be set"),
        ("seed=1.5", "seed must be an integer"),
        ("total_steps=1,000", "takes one value"),
        ("total_steps=100", "would never update"),
        ("eval=3", "eval is a section"),
        ("--seed 3", "Expected KEY=VALUE"),
        ("env.kwargs.is_rainey=true", "is_rainey"),
        ("agent=q_learning env=pong", "returns images"),
        ("agent=q_learning device=cuda", "A tabular agent runs on the CPU"),
        ("env=gym env.id=Pendulum-v1", "is continuous"),
        ("device=cuda:63", "device=cuda:63 is not available"),
        ("env=atari env.frame_size=20 agent.torso=nature", "too small for agent.torso=nature"),
        ("env=atari total_steps=1e9 agent.buffer_size=1e9", "Lower agent.buffer_size"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_usage_error_prints_one_line_and_creates_no_directory(capsys, arguments, expected_message):
    assert main(["train", *arguments.split()]) == 2
    stderr = capsys.readouterr().err
    assert expected_message in stderr
    assert stderr.count("\n") == 1
    assert not list(Path().iterdir())
