"""The public function `export`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dqn.core.agent import Agent
from dqn.deep.settings import NetworkSettings
from dqn.exports.q_table import build_q_table_frame, compute_q_table
from dqn.storage.import_policy import Allow
from dqn.storage.policy_file import SavedPolicy, read_policy
from dqn.storage.run_directory import check_output_path
from dqn.utils.errors import require_extra
from dqn.utils.files import PathLike, write_atomically

OUTPUT_SUFFIXES = (".onnx", ".csv", ".npy")


def export(path: PathLike, out: PathLike, *, allow: Allow = ()) -> None:
    """Write the greedy policy of a saved agent as an ONNX model, or its Q-table as CSV or NumPy.

    Args:
        path: A run directory, or a policy file in one, such as `best.safetensors`.
        out: The file to write, replacing an existing one. The suffix selects the format.
            `.onnx`, which needs the `onnx` extra, maps a batch of the environment's observations
            to the outputs `action` and `q_values`. `.npy` is the array [state, action], and `.csv`
            also lists the observation of each state. Those two need finite observations or a
            tabular agent.
        allow: The modules that the run may import for its components, as a list or a
            comma-separated string. By default it imports none.

    Raises:
        UsageError: The run cannot be loaded, or the format cannot represent the agent.
    """
    output_path = Path(out).expanduser()
    check_output_path(output_path, OUTPUT_SUFFIXES)
    policy = read_policy(path, allow)
    agent = _create_float32_agent(policy)
    normalization = policy.metadata.wrapper_state.observation_normalization
    with write_atomically(output_path) as file:
        match output_path.suffix.lower():
            case ".npy":
                np.save(file, compute_q_table(agent))
            case ".csv":
                build_q_table_frame(agent, normalization).to_csv(file, index=False)
            case ".onnx":
                with require_extra("onnx"):
                    from dqn.exports.onnx_policy import convert_to_onnx  # imports torch

                file.write(convert_to_onnx(agent, normalization))


def _create_float32_agent(policy: SavedPolicy) -> Agent:
    """Return the agent on the CPU with a float32 network, since few runtimes support bf16."""
    config = policy.metadata.config
    if isinstance(config.agent, NetworkSettings):
        config = replace(config, agent=replace(config.agent, precision="float32"))
        policy = policy._replace(metadata=policy.metadata._replace(config=config))
    return policy.create_agent("cpu")
