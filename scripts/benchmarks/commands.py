"""The latency of everything other than training."""

import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import dqn
from benchmarks.harness import SeedSelector, run_script, run_train_command
from benchmarks.output import print_row

# The CNN is barely trained, so its episodes are cut to a fixed length.
TRAIN_ARGUMENTS = {
    "a table on Taxi": "agent=q_learning env=taxi",
    "an MLP on CartPole": "agent=fast_dqn env=cartpole",
    "the Nature CNN on Pong": "agent=dqn env=atari total_steps=10100 eval.max_steps=700",
}
EXIT_STATUS_BY_ARGUMENTS = {
    "--help": 0,
    "agent=dqn env=pong agent.learning_rat=1e-3": 2,
    "agent=dqm": 2,
    "agent=dqn env=pong --help": 0,
}


def benchmark_help_and_errors(select_seeds: SeedSelector) -> None:
    """latency of --help and of usage errors"""
    for arguments, exit_status in EXIT_STATUS_BY_ARGUMENTS.items():
        times = [run_script("train.py", arguments, exit_status).seconds for _ in select_seeds(5)]
        print_row(arguments, f"{median(times):.2f} s")


def benchmark_commands(select_seeds: SeedSelector) -> None:
    """wall time of the evaluate, play, compare and export commands, and of saving and loading"""
    for label, arguments in TRAIN_ARGUMENTS.items():
        with tempfile.TemporaryDirectory() as output_directory:
            run_directory = Path(output_directory, "run")
            times = {"all saves": run_train_command(arguments, run_directory)["save_seconds"]}
            dqn.load(run_directory)  # the first call also imports modules
            start_time = perf_counter()
            dqn.load(run_directory)
            times["load"] = perf_counter() - start_time
            options_by_command = {
                "evaluate": "",
                "play": f"--video {output_directory}/video.mp4",
                "compare": f"--out {output_directory}/report.html",
                "export": f"--out {output_directory}/policy.onnx",
            }
            for command, options in options_by_command.items():
                times[command] = run_script(f"{command}.py", f"{run_directory} {options}").seconds
        print_row(label, ", ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items()))
