"""Equivalent to the command `dqn train`."""

from dqn.cli import run

if __name__ == "__main__":
    run("train")
