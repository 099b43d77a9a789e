"""Inspecting the nodes of a checkpoint."""

import json
import zipfile
from pathlib import Path


def read_checkpoint_state(run_directory):
    """Return the root node of a run's checkpoint."""
    with zipfile.ZipFile(Path(run_directory, "checkpoint.zip")) as archive:
        return json.loads(archive.read("state.json"))


def iterate_nodes(value):
    """Yield every JSON object in `value`, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from iterate_nodes(item)
