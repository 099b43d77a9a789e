"""Equivalent to the command `dqn compare`."""

from dqn.cli import run

if __name__ == "__main__":
    run("compare")
