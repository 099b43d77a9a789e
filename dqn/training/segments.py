"""Describing the code that a run starts or resumes with, and checking it against the saved run."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dqn.config.schema import Config
from dqn.core.registry import COMPONENT_KEYS, get_registered_classes
from dqn.storage.provenance import Segment, read_provenance
from dqn.storage.summary_file import read_summary
from dqn.utils.errors import UsageError
from dqn.utils.user_code import UserCode, describe_user_code

if TYPE_CHECKING:
    from dqn.envs.spec import EnvSpec


def describe_agent_code(config: Config) -> UserCode:
    """Describe the user's code in the agent and its components."""
    agent_section, classes = config.to_dict()["agent"], get_registered_classes()
    names = [agent_section.get(key) for key in COMPONENT_KEYS]
    return describe_user_code(classes[name] for name in names if name in classes)


def create_segment(config: Config, env_spec: "EnvSpec", step: int = 0) -> Segment:
    """Return the segment that this process starts at `step`."""
    fingerprint = env_spec.fingerprint
    return Segment(
        step=step,
        time=time.time(),
        command=list(sys.argv),
        env_code=env_spec.user_code.digest,
        agent_code=describe_agent_code(config).digest,
        factory=fingerprint.name if fingerprint else None,
        factory_digest=fingerprint.digest if fingerprint else None,
    )


def check_env_is_unchanged(run_directory: Path, env_spec: "EnvSpec") -> None:
    """Raise `UsageError` if the run is resumed with another factory, and not an edited one."""
    if (fingerprint := env_spec.fingerprint) is None:
        return
    if segments := read_provenance(run_directory):
        saved = segments[-1]
        has_new_code = env_spec.user_code.digest != saved.env_code
        is_edited = fingerprint.name == saved.factory and has_new_code
        if fingerprint.digest == saved.factory_digest or is_edited:
            return
        saved_name = saved.factory
    else:  # format 1 has the digest only in a finished run's summary
        summary = {}
        with suppress(UsageError):
            summary = read_summary(run_directory)
        if summary.get("factory_digest") in (None, fingerprint.attributes.compute_digests()[1]):
            return
        saved_name = summary.get("factory")
    raise UsageError(
        f"The environment passed as env= ({fingerprint.name}) has other attributes than the one "
        f"that this run was trained on ({saved_name}). Pass the same one, or set "
        "allow_env_change=True to continue on this one."
    )
