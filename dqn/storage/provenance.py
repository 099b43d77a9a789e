"""provenance.json: the command and the user's code that produced each part of a run."""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from dqn.storage.run_directory import PROVENANCE_FILE
from dqn.utils.errors import UsageError
from dqn.utils.files import write_atomically


class Segment(NamedTuple):
    """One start or resumption of a run.

    Attributes:
        step: The step at which it began.
        time: The Unix time at which it began.
        command: The arguments of the process, as in `sys.argv`.
        env_code: The digest of the user's code that the environment runs, or None without any.
        agent_code: The same for the agent and its components.
        factory: `EnvFingerprint.name`, or None if the environment has a name or an id.
        factory_digest: `EnvFingerprint.digest`.
    """

    step: int
    time: float
    command: list[str]
    env_code: str | None
    agent_code: str | None
    factory: str | None
    factory_digest: str | None

    def has_same_code(self, other: "Segment") -> bool:
        """Return whether both segments ran the same code of the user's."""
        return (self.env_code, self.agent_code) == (other.env_code, other.agent_code)

    def has_same_env(self, other: "Segment") -> bool:
        """Return whether both segments' environments have the same code and attributes."""
        return (self.env_code, self.factory_digest) == (other.env_code, other.factory_digest)


def list_change_steps(segments: Sequence[Segment]) -> list[int]:
    """Return the steps at which the run was resumed with other code or another environment."""
    return [
        segment.step
        for previous, segment in pairwise(segments)
        if not (segment.has_same_code(previous) and segment.has_same_env(previous))
    ]


def write_provenance(run_directory: Path, segments: Sequence[Segment]) -> None:
    """Write `segments` to provenance.json."""
    with write_atomically(run_directory / PROVENANCE_FILE) as file:
        file.write(json.dumps([segment._asdict() for segment in segments], indent=2).encode())


def read_provenance(run_directory: Path) -> list[Segment]:
    """Return the segments of a run, oldest first. A run of format 1 has none."""
    path = run_directory / PROVENANCE_FILE
    try:
        segments = [Segment(**fields) for fields in json.loads(path.read_bytes())]
        return [item._replace(step=int(item.step), time=float(item.time)) for item in segments]
    except FileNotFoundError:
        return []
    except (OSError, OverflowError, TypeError, ValueError) as error:
        raise UsageError(
            f"{path} is corrupted. Without that file, the run opens, but its code is unknown."
        ) from error
