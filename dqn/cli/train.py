"""`dqn train [-m] [agent=NAME] [env=NAME] [KEY=VALUE ...]`."""

from collections.abc import Sequence

from dqn.cli.overrides import has_help_flag, parse_overrides, parse_sweep_overrides
from dqn.training.api import train
from dqn.utils.shell import format_command

SWEEP_FLAGS = ("-m", "--multirun")


def main(arguments: Sequence[str]) -> int:
    is_sweep = any(flag in arguments for flag in SWEEP_FLAGS)
    arguments = [argument for argument in arguments if argument not in SWEEP_FLAGS]
    if has_help_flag(arguments):
        from dqn.cli.train_help import format_help

        print(format_help({} if is_sweep else parse_overrides(arguments)))
    elif is_sweep:
        return _run_sweep(arguments)
    else:
        train(**parse_overrides(arguments))
    return 0


def _run_sweep(arguments: Sequence[str]) -> int:
    """Run a sweep and print its outcome. Return the exit status, which is 1 if a run failed."""
    fixed_values, grid = parse_sweep_overrides(arguments)
    from dqn.sweeps.api import DEFAULT_SWEEP_DIRECTORY, sweep

    result = sweep(grid, **fixed_values)
    if fixed_values.get("progress", True):
        print(f"{len(result.finished):,} finished, {len(result.failed):,} failed.")
        if result.finished:
            directory = fixed_values.get("run_dir") or DEFAULT_SWEEP_DIRECTORY
            print("\nTry next:")
            print(" ", format_command("dqn", "compare", directory, "--out", "report.html"))
            print(" ", format_command("tensorboard", "--logdir", directory))
    return 1 if result.failed else 0
