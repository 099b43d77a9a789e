"""The `sweep.*` settings."""

from dataclasses import dataclass
from typing import Any, Literal

from dqn.core.fields import declare_setting
from dqn.utils.errors import UsageError

MAX_RUNS = 10_000
DEFAULT_TIME_LIMIT_MINUTES = 240


@dataclass(frozen=True)
class SweepSettings:
    """Where the runs of a sweep are executed, and the resources of each run."""

    launcher: Literal["local", "ray", "slurm", "submitit_local"] = declare_setting(
        "local", "local, ray or slurm; submitit_local tests the Slurm launcher without Slurm"
    )
    jobs: int | None = declare_setting(
        None,
        "maximum number of concurrent runs; null is what the machine or cluster allows",
        at_least=1,
    )
    cpus: int | None = declare_setting(
        None,
        "CPU cores per run; null divides them evenly locally, and is 1 on a cluster",
        at_least=1,
    )
    gpus: float = declare_setting(
        0.0, "GPUs per run on a cluster; Ray accepts a fraction", at_least=0
    )
    memory_gb: float | None = declare_setting(
        None, "memory per run, in GB; null is an estimate, or on Slurm its default", above=0
    )
    minutes: int | None = declare_setting(
        None,
        f"Slurm time limit, after which a run is requeued; null is {DEFAULT_TIME_LIMIT_MINUTES}",
        at_least=1,
    )
    slurm: dict[str, Any] = declare_setting({}, "sbatch options, such as sweep.slurm.partition=gpu")

    def __post_init__(self) -> None:
        if self.launcher == "local" and self.gpus:
            raise UsageError(
                f"GPU reservations apply only to a cluster, but sweep.gpus={self.gpus:g} and "
                "sweep.launcher=local. Set sweep.launcher, or use the local GPUs with device=cuda."
            )
        for name, value in (("minutes", self.minutes), ("slurm", self.slurm)):
            if value and self.launcher in ("local", "ray"):
                raise UsageError(
                    f"sweep.{name}={value} has no effect with sweep.launcher={self.launcher}. "
                    "Remove it, or set sweep.launcher=slurm."
                )
        if self.launcher != "ray" and self.gpus % 1:
            raise UsageError(
                f"sweep.gpus must be an integer with sweep.launcher={self.launcher}, not "
                f"{self.gpus}. Only Ray allocates fractions of a GPU."
            )
