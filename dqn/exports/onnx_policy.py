"""The greedy policy as an ONNX model, from the environment's observations to its actions."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnxscript  # noqa: F401  # torch needs it, and reports its absence less clearly
import torch
from gymnasium import Space
from gymnasium.spaces import Dict, Tuple

from dqn.core.agent import Agent
from dqn.core.space_utils import get_subspace_keys
from dqn.core.wrapper_state import ObservationNormalization
from dqn.exports.policy_modules import GreedyPolicyModule
from dqn.utils.errors import UsageError

EXAMPLE_BATCH_SIZE = 3  # torch.export would treat a size of 0 or 1 as static


def convert_to_onnx(agent: Agent, normalization: ObservationNormalization | None) -> bytes:
    """Return the serialized ONNX model of the greedy policy. This modifies the agent's network."""
    if agent.policy_epsilon:
        raise UsageError(
            f"{type(agent).__name__} acts at random (policy_epsilon={agent.policy_epsilon}), "
            "so it has no greedy policy to export."
        )
    spaces = agent.spaces
    module = GreedyPolicyModule(agent, normalization).eval()
    input_names = list(_iterate_input_names(spaces.observation, "observation"))
    example_inputs = [
        torch.from_numpy(np.stack([leaf.sample()] * EXAMPLE_BATCH_SIZE))
        for leaf in spaces.leaf_spaces
    ]
    if spaces.has_masks:
        input_names.append("action_mask")
        example_inputs.append(torch.ones(EXAMPLE_BATCH_SIZE, spaces.num_actions, dtype=torch.bool))

    try:
        with _silence_exporter(), torch.no_grad():
            program = torch.onnx.export(
                module,
                (example_inputs,),
                input_names=input_names,
                output_names=["action", "q_values"],
                dynamic_shapes=([{0: "batch"}] * len(example_inputs),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UsageError(f"torch cannot export this network to ONNX: {cause}") from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # they contain tracebacks with local file paths
    return program.model_proto.SerializeToString()


def _iterate_input_names(space: Space[Any], name: str) -> Iterator[str]:
    """Yield a name for each leaf of `space`, such as "observation.image" or "observation.0"."""
    if isinstance(space, Dict | Tuple):
        for key in get_subspace_keys(space):
            yield from _iterate_input_names(space[key], f"{name}.{key}")
    else:
        yield name


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Suppress Python warnings, and the exporter's log messages below the error level."""
    logger = logging.getLogger("torch.onnx")
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(previous_level)
