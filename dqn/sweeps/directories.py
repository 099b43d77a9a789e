"""The names of a sweep's run directories.

A name is LABEL_RUNID, such as taxi_dqn_gamma=0.9_seed0_1a2b3c4d. The run id is a digest of the
config, so a repeated sweep finds the runs that it has already started.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from dqn.config.merge import flatten_keys
from dqn.config.schema import Config
from dqn.config.yaml_io import read_yaml
from dqn.core.budget import Budget
from dqn.storage.run_directory import CONFIG_FILE
from dqn.utils.errors import UsageError

MAX_LABEL_LENGTH = 120
ENV_LABEL_KEYS = ("env.game", "env.id")  # their values are in `Config.env_label` already
RUN_ID_PATTERN = re.compile(r"_(seed\d+_[0-9a-f]{8})(_\d+)?$")


def format_run_label(config: Config, swept_keys: Iterable[str]) -> str:
    """Return the readable part of a directory name: the environment, agent and swept values."""
    flat_config = flatten_keys(config.to_dict())
    label_parts = [config.env_label, config.agent_name]
    for key in swept_keys:
        if key in flat_config and key not in ENV_LABEL_KEYS:
            setting_name = key.rpartition(".")[2]
            label_parts.append(f"{setting_name}={flat_config[key]}")
    label = re.sub(r"[^\w=.+-]+", "-", "_".join(label_parts), flags=re.ASCII)
    return label[:MAX_LABEL_LENGTH].lstrip(".-")


def find_directories_by_run_id(sweep_directory: Path) -> dict[str, list[Path]]:
    """Return a dict from run id to the existing run directories with that id.

    Labels are ignored, since a sweep over other keys labels the same run differently.
    """
    directories = defaultdict(list)
    for path in sorted(sweep_directory.glob("*_seed*")):
        if match := RUN_ID_PATTERN.search(path.name):
            directories[match[1]].append(path)
    return dict(directories)


def select_run_directory(
    default_path: Path,
    existing_paths: list[Path],
    budget: Budget,
    accept_run: Callable[[Path], bool],
) -> Path:
    """Return the first of `existing_paths` whose run has `budget` and passes `accept_run`.

    An existing run has another budget if the user extended it after the sweep. Without a match,
    the result is `default_path`, with a numeric suffix if that is taken.
    """
    for path in existing_paths:
        try:
            saved_config = read_yaml(path / CONFIG_FILE)
        except UsageError:  # the job will start this run, or report what is wrong with the file
            return path
        if saved_config.items() >= budget._asdict().items() and accept_run(path):
            return path
    path = default_path
    suffixes = itertools.count(2)
    while path in existing_paths:
        path = default_path.with_name(f"{default_path.name}_{next(suffixes)}")
    return path
