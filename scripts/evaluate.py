"""Equivalent to the command `dqn evaluate`."""

from dqn.cli import run

if __name__ == "__main__":
    run("evaluate")
