"""Equivalent to the command `dqn play`."""

from dqn.cli import run

if __name__ == "__main__":
    run("play")
