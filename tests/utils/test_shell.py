"""Printed commands can be pasted into the platform's shell."""

import subprocess
import sys
from pathlib import Path

import pytest

from dqn.utils import shell
from tests.utils.helpers import write_script


def test_command_of_inactive_virtualenv_passes_its_arguments_through_a_posix_shell(monkeypatch):
    Path("my venv").mkdir()
    write_script("my venv/dqn", 'printf "%s\\n" "$@"')
    monkeypatch.setattr(sys, "executable", str(Path("my venv/python").absolute()))
    arguments = ["train", "resume=it's $HOME/é 1"]
    command = shell.format_command("dqn", *arguments)
    assert command.startswith("'my venv/dqn' train")
    assert subprocess.check_output(command, shell=True, text=True).splitlines() == arguments


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (r"resume=runs\taxi_gamma=0.9", r"resume=runs\taxi_gamma=0.9"),
        (r"resume=C:\my runs\a", r'"resume=C:\my runs\a"'),
        (r"R&D\it's", '"R&D\\it\'s"'),
        ("allow=first,second", '"allow=first,second"'),
        ("my runs\\", r'"my runs\\"'),
    ],
)
def test_windows_arguments_get_double_quotes_where_needed(monkeypatch, argument, expected):
    monkeypatch.setattr(shell, "IS_WINDOWS", True)
    assert shell.format_command("script", argument) == f"script {expected}"
