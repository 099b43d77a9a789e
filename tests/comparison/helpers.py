"""Synthetic run directories."""

import json
from pathlib import Path

import yaml

from dqn.config.merge import merge_dicts, nest_keys


def write_fake_run(name, final_return, seed=0, summary=None, **overrides):
    """Write the files of a finished run to runs/`name`, and return that directory.

    The greedy return rises from 0 at step 10 to `final_return` at step 20. `summary` has extra
    entries of summary.json. Write a dot in a key of `overrides` as in agent__gamma=0.9.
    """
    run_directory = Path("runs", name)
    run_directory.mkdir(parents=True)

    config = {"agent": {"name": "a"}, "env": {"name": "e"}, "seed": seed, "total_steps": 20}
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    config = merge_dicts(config, nest_keys({"eval.max_steps": None} | overrides))
    (run_directory / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))

    metrics = {"format_version": 1, "steps": 20, "train_seconds": 2, "eval_return": final_return}
    (run_directory / "summary.json").write_text(json.dumps(metrics | (summary or {})))
    (run_directory / "curves.csv").write_text(
        "step,train_seconds,tag,value\n"
        "10,1,eval/mean_reward,0\n"
        f"20,2,eval/mean_reward,{final_return}\n"
    )
    return run_directory
