"""Equivalent to the command `dqn export`."""

from dqn.cli import run

if __name__ == "__main__":
    run("export")
