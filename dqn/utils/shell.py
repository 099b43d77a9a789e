"""Formatting commands that a user can paste into the platform's shell."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

IS_WINDOWS = os.name == "nt"
WINDOWS_PLAIN_ARGUMENT = re.compile(r"[\w+=:./\\-]+")


def format_command(script_name: str, *arguments: str | Path) -> str:
    """Return the command line that runs an installed script, such as "dqn", with `arguments`."""
    return " ".join(_quote_argument(str(word)) for word in (_find_script(script_name), *arguments))


def _find_script(name: str) -> str | Path:
    """Return `name`, or the script's path if the virtualenv is inactive."""
    script_directory = str(Path(sys.executable).parent)
    found_path = shutil.which(name, path=script_directory)  # on Windows it ends in .exe
    if script_directory in os.get_exec_path() or found_path is None:
        return name
    path = Path(found_path)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _quote_argument(argument: str) -> str:
    if not IS_WINDOWS:
        return shlex.quote(argument)
    if WINDOWS_PLAIN_ARGUMENT.fullmatch(argument):
        return argument
    # Only double quotes work in both cmd.exe and PowerShell. A path cannot contain one, and
    # backslashes before the closing one must be doubled.
    return '"' + re.sub(r"(\\+)$", r"\1\1", argument) + '"'
