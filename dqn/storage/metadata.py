"""The JSON description of a run that both a policy file and a checkpoint contain."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dqn.config.parse import parse_config
from dqn.config.schema import Config
from dqn.core.agent import Agent
from dqn.core.spaces import Spaces
from dqn.core.wrapper_state import ObservationNormalization, WrapperState
from dqn.storage.import_policy import Allow, import_saved_components, parse_allowed_modules
from dqn.storage.migrations import migrate_metadata
from dqn.storage.space_codec import decode_space, encode_space
from dqn.storage.versions import FORMAT_VERSION, check_format_version

# The exceptions that malformed data causes. Gymnasium validates its spaces with assertions.
MALFORMED_DATA_ERRORS = (
    AssertionError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


class RunMetadata(NamedTuple):
    """The data needed to construct a saved agent, and its run's progress counters."""

    config: Config
    spaces: Spaces
    steps: int
    episodes: int
    updates: int
    progress: float
    wrapper_state: WrapperState
    longest_episode: int  # the length of the longest training episode that ended, or 0
    eval_return: float  # the mean evaluation return in best.safetensors; -inf in other files


def encode_metadata(
    agent: Agent, config: Config, wrapper_state: WrapperState, longest_episode: int
) -> dict[str, object]:
    """Return the metadata of a run in progress as JSON data."""
    normalization = wrapper_state.observation_normalization
    return {
        "format_version": FORMAT_VERSION,
        "config": config.to_dict(),
        "observation_space": encode_space(agent.spaces.observation),
        "action_space": encode_space(agent.spaces.action),
        "frame_stack": agent.spaces.frame_stack,
        "masked": agent.spaces.has_masks,
        "channel_axis": agent.spaces.channel_axis,
        "steps": agent.steps,
        "episodes": agent.episodes,
        "updates": int(agent.updates),
        "progress": agent.progress,
        "longest_episode": longest_episode,
        "statistics": wrapper_state.normalization_statistics,
        "wrapper_attributes": wrapper_state.attributes,
        "observation_normalization": None if normalization is None else normalization.to_json(),
    }


def decode_metadata(data: Mapping[str, Any], path: Path, allow: Allow) -> RunMetadata:
    """Invert `encode_metadata` for the file `path`, and import the run's allowed components."""
    check_format_version(data["format_version"], path)
    data = migrate_metadata(data)
    spaces = Spaces(
        decode_space(data["observation_space"]),
        decode_space(data["action_space"]),
        data["frame_stack"],
        data["masked"],
        data["channel_axis"],
    )
    normalization = data["observation_normalization"]
    if normalization is not None:
        normalization = ObservationNormalization.from_json(normalization)
    import_saved_components(data["config"]["agent"], parse_allowed_modules(allow))
    return RunMetadata(
        config=parse_config(data["config"]),
        spaces=spaces,
        steps=int(data["steps"]),
        episodes=int(data["episodes"]),
        updates=int(data["updates"]),
        progress=float(data["progress"]),
        wrapper_state=WrapperState(data["statistics"], data["wrapper_attributes"], normalization),
        longest_episode=int(data["longest_episode"]),
        eval_return=float(data.get("eval_return", -math.inf)),
    )
