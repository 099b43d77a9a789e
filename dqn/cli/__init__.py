"""The `dqn` command. Each subcommand is a module with a function `main(arguments)`.

The subcommands import the slow libraries only after they have parsed their arguments, so that
`--help` and usage errors are immediate.
"""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from dqn import __version__
from dqn.cli.process_setup import configure_process, skip_final_garbage_collection
from dqn.utils.errors import UsageError, create_unknown_name_error

COMMANDS = {
    "train": "train an agent on an environment",
    "evaluate": "evaluate a saved agent's greedy policy and print its mean return",
    "play": "render a saved agent's episodes in a window, as text or to a video file",
    "compare": "compare runs in a table, an HTML report or plots",
    "export": "export a policy to ONNX, or its Q-table to CSV or NumPy",
}

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130


def run(*leading_arguments: str) -> None:
    """Run the command `dqn *leading_arguments *sys.argv[1:]` and exit with its status.

    This is the entry point of a process. Unlike `main`, it changes process-wide state.
    """
    arguments = [*leading_arguments, *sys.argv[1:]]
    configure_process(command=arguments[0] if arguments else None)
    exit_status = main(arguments)
    skip_final_garbage_collection()
    sys.exit(exit_status)


def main(arguments: Sequence[str]) -> int:
    """Run the command `dqn *arguments` in this process, and return its exit status."""
    command, *command_arguments = arguments or ["--help"]
    if command in ("-h", "--help"):
        command_list = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
        print(f"usage: dqn COMMAND [--help] ...\n\ncommands:\n{command_list}")
        return EXIT_SUCCESS
    if command == "--version":
        print(f"dqn {__version__}")
        return EXIT_SUCCESS
    try:
        if command not in COMMANDS:
            raise create_unknown_name_error("command", command, COMMANDS)
        return import_module(f"dqn.cli.{command}").main(command_arguments) or EXIT_SUCCESS
    except UsageError as error:
        print(f"error: {error}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
        return EXIT_USAGE_ERROR
    except KeyboardInterrupt as interrupt:
        print(*getattr(interrupt, "__notes__", ["Stopped."]), file=sys.stderr)
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # as with `dqn ... | head`
        # Python flushes stdout at exit, which would raise the error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILURE
