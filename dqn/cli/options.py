"""Command-line options that several commands share."""

import argparse


def add_allow_option(parser: argparse.ArgumentParser, subject: str) -> None:
    """Add `--allow` to `parser`. `subject` names the run or runs in the help text."""
    parser.add_argument(
        "--allow",
        metavar="MODULES",
        default="",
        help=f"comma-separated modules that {subject} may import",
    )
