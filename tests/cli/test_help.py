"""The output of `--help`."""

import re

import pytest

from dqn.cli import COMMANDS, main
from dqn.config.catalog import list_names


def test_train_help_lists_agents_environments_and_keys(capsys):
    assert main(["train", "--help"]) == 0
    listed_names = re.findall(r"^  (\S+)  ", capsys.readouterr().out, re.MULTILINE)
    expected_names = {*list_names("agent"), *list_names("env"), "total_steps", "sweep.launcher"}
    assert expected_names <= set(listed_names)


@pytest.mark.parametrize("selection", ["agent=q_learning env=taxi", "agent=fast_dqn env=pong"])
def test_values_in_config_help_round_trip_as_arguments(capsys, selection):
    main(["train", *selection.split(), "--help"])
    help_text = capsys.readouterr().out
    overrides = re.findall(r"^  (\S+=\S+)", help_text, re.MULTILINE)
    assert len(overrides) > 15
    main(["train", *selection.split(), *overrides, "--help"])
    assert capsys.readouterr().out == help_text


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_prints_its_usage(capsys, command):
    try:
        exit_status = main([command, "--help"])
    except SystemExit as argparse_exit:
        exit_status = argparse_exit.code
    assert exit_status == 0
    assert capsys.readouterr().out.startswith(f"usage: dqn {command} ")
