"""Deciding whether a saved run has the code that a sweep's workers would run."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from dqn.config.schema import Config
from dqn.storage.provenance import Segment, read_provenance, write_provenance
from dqn.storage.run_directory import CONFIG_FILE
from dqn.training.segments import create_segment, describe_agent_code
from dqn.utils.errors import UsageError

if TYPE_CHECKING:
    from dqn.envs.fingerprint import EnvFingerprint
    from dqn.envs.spec import EnvSpec


class CodeIdentity(NamedTuple):
    """The user's code in one combination of a sweep."""

    segment: Segment
    paths: frozenset[Path]
    fingerprint: "EnvFingerprint | None"

    @classmethod
    def from_run(cls, config: Config, env_spec: "EnvSpec") -> Self:
        """Return the identity of a run of `config` on `env_spec`."""
        paths = env_spec.user_code.paths | describe_agent_code(config).paths
        return cls(create_segment(config, env_spec), paths, env_spec.fingerprint)

    def list_env_digests(self) -> list[str | None]:
        """Return the factory's digest in new run ids, followed by that in those of format 1."""
        if self.fingerprint is None:
            return [None]
        return list(self.fingerprint.attributes.compute_digests())

    def adopt_run_if_matching(self, run_directory: Path) -> bool:
        """Return whether the saved run has used only this code.

        A run of format 1 does not record its code. It matches if no file of the code is newer than
        the run, and then gets the record, so that `compare` pools it with new runs.
        """
        if segments := read_provenance(run_directory):
            return all(map(self.segment.has_same_code, segments))
        start_time = (run_directory / CONFIG_FILE).stat().st_mtime
        if any(path.stat().st_mtime > start_time for path in self.paths):
            return False
        if self.segment.env_code or self.segment.agent_code or self.fingerprint:
            with suppress(UsageError):  # the directory is read-only
                segment = self.segment._replace(time=start_time, command=[])
                write_provenance(run_directory, [segment])
        return True
