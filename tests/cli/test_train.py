"""The output of `dqn train`."""

import re
import shlex
from pathlib import Path

import yaml

from dqn.cli import main


def test_final_summary_suggests_working_evaluate_command(capsys):
    arguments = ["agent=q_learning", "total_steps=1e6", "num_envs=1_00", "run_dir=mes essais/é"]
    assert main(["train", *arguments, "env.kwargs.is_rainy=False"]) == 0
    output = capsys.readouterr()
    assert re.search(r"return .* steps/s, .* left", output.err)
    assert "7.93 (optimal: 7.93)" in output.out
    config = yaml.safe_load(Path("mes essais/é/config.yaml").read_text(encoding="utf-8"))
    assert (config["total_steps"], config["env"]["kwargs"]) == (10**6, {"is_rainy": False})

    suggested_command = re.search(r"dqn (evaluate .*)", output.out)[1]
    assert main(shlex.split(suggested_command)) == 0
    assert "7.93 (optimal: 7.93)" in capsys.readouterr().out
