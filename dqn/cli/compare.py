"""`dqn compare DIRECTORY ... [--out FILE ...]`."""

import argparse
from collections.abc import Sequence

from dqn.cli.options import add_allow_option


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="dqn compare", description="Compare runs, aggregating the seeds of each config."
    )
    parser.add_argument(
        "directories",
        metavar="DIRECTORY",
        nargs="+",
        help="a run directory, or a directory that contains runs",
    )
    parser.add_argument(
        "--out",
        metavar="FILE",
        action="append",
        default=[],
        help="write an .html report, a .csv or .md table, or a .pdf, .png or .svg plot; repeatable",
    )
    add_allow_option(parser, "the runs")
    options = parser.parse_intermixed_args(arguments)
    from dqn.comparison.api import compare

    compare(options.directories, options.out, allow=options.allow, show=True)
    if options.out:
        print(f"\nWrote {', '.join(options.out)}.")
