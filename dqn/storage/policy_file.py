"""Policy files: an agent's arrays and metadata in one safetensors file."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from dqn.config.builders import create_agent
from dqn.config.schema import check_device_name
from dqn.core.agent import Agent
from dqn.core.raw_observation_agent import adapt_to_raw_observations
from dqn.storage.bounded_json import parse_json
from dqn.storage.import_policy import Allow
from dqn.storage.metadata import MALFORMED_DATA_ERRORS, RunMetadata, decode_metadata
from dqn.storage.run_directory import BEST_POLICY_FILE, POLICY_FILE, suggest_run_directory
from dqn.utils.errors import UsageError
from dqn.utils.files import PathLike, write_atomically


class SavedPolicy(NamedTuple):
    """The content of a policy file."""

    metadata: RunMetadata
    weights: dict[str, np.ndarray]  # the agent's `state_dict`

    def create_agent(self, device: str) -> Agent:
        """Return an agent on `device` with the saved weights and counters."""
        check_device_name(device)
        metadata = self.metadata
        agent = create_agent(metadata.config, metadata.spaces, device)
        try:
            agent.load_state_dict(self.weights)
        except (KeyError, RuntimeError, ValueError) as error:
            raise UsageError(
                f"The saved arrays do not match the saved settings: {error}"
            ) from error
        agent.steps = metadata.steps
        agent.episodes = metadata.episodes
        agent.updates = metadata.updates
        agent.progress = metadata.progress
        return agent


def load(path: PathLike, device: str = "auto", allow: Allow = ()) -> Agent:
    """Return a saved agent. No environment is needed.

    An agent that was trained with `NormalizeObservation` takes raw observations.

    Args:
        path: A run directory, or a policy file such as its `best.safetensors`.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        allow: The modules from which the run's custom classes may be imported.
    """
    policy = read_policy(path, allow)
    return adapt_to_raw_observations(policy.create_agent(device), policy.metadata.wrapper_state)


def read_policy(path: PathLike, allow: Allow = ()) -> SavedPolicy:
    """Return the content of the policy file `path`, or of the one in the run directory `path`."""
    location = Path(path).expanduser()
    file = location / POLICY_FILE if location.is_dir() else location
    if not file.is_file():
        raise UsageError(f"There is no saved agent at {file}.{_suggest_policy(location, file)}")
    try:
        with safetensors.safe_open(file, "numpy") as content:
            header = content.metadata()
            weights = {name: content.get_tensor(name) for name in content.keys()}  # noqa: SIM118
        checksum = _compute_checksum(header["dqn"], weights)
        if header.get("crc32", checksum) != checksum:
            raise ValueError(f"CRC-32 mismatch: expected {header['crc32']}, computed {checksum}")
        metadata = parse_json(header["dqn"], f"The metadata of {file}")
        return SavedPolicy(decode_metadata(metadata, file, allow), weights)
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error}.") from error
    except MemoryError as error:
        raise UsageError(f"{file} needs more memory than is available.") from error
    except (safetensors.SafetensorError, *MALFORMED_DATA_ERRORS) as error:
        raise UsageError(f"{file} is corrupted, or is not a saved agent ({error}).") from error


def write_policy(path: Path, agent: Agent, metadata: Mapping[str, object]) -> None:
    """Write a policy file atomically. `metadata` comes from `encode_metadata`."""
    with write_atomically(path) as file:
        file.write(serialize_policy(agent, metadata))


def serialize_policy(agent: Agent, metadata: Mapping[str, object]) -> bytes:
    """Return the content of a policy file."""
    arrays = get_policy_arrays(agent)
    metadata_json = json.dumps(metadata)
    header = {"dqn": metadata_json, "crc32": _compute_checksum(metadata_json, arrays)}
    return safetensors.numpy.save(arrays, header)


def get_policy_arrays(agent: Agent) -> dict[str, np.ndarray]:
    """Return the agent's validated `state_dict` in C order, which safetensors assumes."""
    state_dict = agent.state_dict()
    for name, value in state_dict.items():
        is_array = isinstance(value, np.ndarray | np.generic | int | float)
        if not isinstance(name, str) or not is_array or np.asarray(value).dtype.kind not in "biuf":
            raise UsageError(
                f"{type(agent).__name__}.state_dict must return a dict from str keys to numeric "
                f"NumPy arrays; got the key {name!r} with a {type(value).__name__}. For a tensor, "
                "use .cpu().numpy()."
            )
    return {name: np.asarray(value, order="C") for name, value in state_dict.items()}


def _suggest_policy(location: Path, missing_file: Path) -> str:
    """Return a sentence that names a policy to open in place of `missing_file`, if there is one."""
    best_file = missing_file.parent / BEST_POLICY_FILE
    if missing_file.name == POLICY_FILE and best_file.is_file():
        return f" The run has saved its best policy so far: pass {best_file} instead."
    return suggest_run_directory(location, POLICY_FILE) or suggest_run_directory(
        location, BEST_POLICY_FILE
    )


def _compute_checksum(metadata_json: str, arrays: Mapping[str, np.ndarray]) -> str:
    """Return a CRC-32 of the file's content. safetensors itself would not detect a flipped bit."""
    checksum = zlib.crc32(metadata_json.encode())
    for name, array in sorted(arrays.items()):
        description = f"{name} {array.dtype.name} {list(array.shape)}"
        checksum = zlib.crc32(description.encode(), checksum)
        checksum = zlib.crc32(array.data, checksum)
    return f"{checksum:08x}"
