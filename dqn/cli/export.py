"""`dqn export RUN --out FILE`."""

import argparse
from collections.abc import Sequence

from dqn.cli.options import add_allow_option


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="dqn export", description="Export a saved agent for use in other tools."
    )
    parser.add_argument("run_path", metavar="RUN", help="a run directory, or a policy file in one")
    parser.add_argument(
        "--out",
        metavar="FILE",
        required=True,
        help="the greedy policy as .onnx, or the Q-table as .csv or .npy",
    )
    add_allow_option(parser, "the run")
    options = parser.parse_args(arguments)
    from dqn.exports.api import export

    export(options.run_path, options.out, allow=options.allow)
    print(f"Wrote {options.out}.")
