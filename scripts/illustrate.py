"""Regenerate the tutorial's plots in docs/images by training the runs that they show."""

import shutil
import tempfile
from pathlib import Path

import dqn

IMAGE_DIRECTORY = Path(__file__).parent.parent / "docs" / "images"
# By agent and environment: each plot's name in the run directory, and its name in docs/images.
PLOT_NAMES = {
    ("value_iteration", "maze"): {"values.gif": "value-iteration.gif"},
    ("q_learning", "maze"): {"values.gif": "q-learning.gif", "error.png": "q-learning-error.png"},
    ("q_learning", "cliff"): {"values.png": "cliff-q-learning.png"},
    ("sarsa", "cliff"): {"values.png": "cliff-sarsa.png"},
    ("q_learning", "taxi"): {"values.png": "taxi.png"},
    ("q_learning", "blackjack"): {"values.png": "blackjack.png"},
}


def main() -> None:
    for (agent_name, env_name), plot_names in PLOT_NAMES.items():
        with tempfile.TemporaryDirectory() as run_directory:
            run = dqn.train(agent_name, env_name, run_dir=run_directory, progress=False)
            for source_name, destination_name in plot_names.items():
                shutil.copy(run.dir / source_name, IMAGE_DIRECTORY / destination_name)


if __name__ == "__main__":
    main()
