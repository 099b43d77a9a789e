"""`dqn play RUN [--text | --video FILE] [KEY=VALUE ...]`."""

import argparse
from collections.abc import Sequence

from dqn.cli.overrides import parse_evaluation_overrides


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="dqn play",
        description="Render episodes of a saved agent's greedy policy, in a window by default.",
    )
    parser.add_argument("run_path", metavar="RUN", help="a run directory, or a policy file in one")
    parser.add_argument(
        "overrides", metavar="KEY=VALUE", nargs="*", default=[], help="as in dqn evaluate --help"
    )
    parser.add_argument("--text", action="store_true", help="print each step and its reward")
    parser.add_argument("--video", metavar="FILE", help="write an .mp4 or a .gif; needs no display")
    parser.add_argument("--episodes", type=int, default=1, help="number of episodes (default: 1)")
    parser.add_argument("--fps", type=float, help="steps per second (default: the environment's)")
    options = parser.parse_intermixed_args(arguments)
    overrides = parse_evaluation_overrides(options.overrides)
    from dqn.evaluation.playback import play

    episode_returns = play(
        options.run_path,
        text=options.text,
        video=options.video,
        episodes=options.episodes,
        fps=options.fps,
        **overrides,
    )
    if episode_returns and not options.text:
        prefix = f"Wrote {options.video}. " if options.video else ""
        formatted_returns = ", ".join(f"{episode_return:g}" for episode_return in episode_returns)
        print(f"{prefix}Total reward: {formatted_returns}")
