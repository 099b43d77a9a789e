"""The Slurm commands that submitit does not provide."""

import getpass
import re
import subprocess
from collections.abc import Collection

DEFAULT_MAX_ARRAY_SIZE = 1001
ARRAY_LIMIT_PATTERN = re.compile(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)")
# --all includes hidden partitions, and --array prints each task of an array on its own line.
QUEUE_COMMAND = ("squeue", "--noheader", "--all", "--array")


def read_max_array_size() -> int:
    """Return the maximum number of tasks in a job array, which is 1 if arrays are disabled."""
    limits = ARRAY_LIMIT_PATTERN.findall(_read_output("scontrol", "show", "config") or "")
    return max(1, min(map(int, limits), default=DEFAULT_MAX_ARRAY_SIZE))


def read_queued_job_ids() -> set[str] | None:
    """Return the ids of the user's jobs that have not ended, or None if Slurm does not respond."""
    output = _read_output(*QUEUE_COMMAND, f"--user={getpass.getuser()}", "--format=%i")
    return None if output is None else set(output.split())


def read_job_state(job_id: str) -> str:
    """Return a job's state, such as "RUNNING", or "" if Slurm does not respond."""
    return (_read_output(*QUEUE_COMMAND, f"--jobs={job_id}", "--format=%T") or "").strip()


def cancel_jobs(job_ids: Collection[str]) -> None:
    """Cancel jobs or whole arrays. Their running tasks receive SIGTERM."""
    if job_ids:
        subprocess.run(["scancel", "--quiet", *job_ids], check=False)


def _read_output(*command: str) -> str | None:
    """Return the standard output of `command`, or None if it fails."""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if result.returncode else result.stdout
