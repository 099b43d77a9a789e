"""The settings of a run as a whole, and the config that combines all sections."""

import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from dqn.config.tagged_values import add_type_tags
from dqn.core.budget import Budget
from dqn.core.fields import Scope, Setting, declare_setting, list_settings
from dqn.envs.settings import AtariSettings, EnvSettings, GridSettings, GymSettings
from dqn.utils.errors import UsageError, create_unknown_name_error

ENV_SETTINGS_BY_SOURCE: dict[str, type[EnvSettings]] = {
    "ale": AtariSettings,
    "factory": GymSettings,
    "grid": GridSettings,
    "gymnasium": GymSettings,
}
# Settings whose values have any type, so they need type tags. Annotations give the others' types.
UNTYPED_SETTINGS = frozenset({"kwargs", "reset_options"})


@dataclass(frozen=True)
class EvalSettings:
    """How the greedy policy is evaluated, during a run and at its end."""

    episodes: int = declare_setting(
        20, "episodes per evaluation", at_least=1, at_most=10**7, scope=Scope.LOGGING
    )
    interval: int | None = declare_setting(
        None,
        "steps between evaluations; null is a tenth of the run",
        at_least=1,
        scope=Scope.LOGGING,
    )
    epsilon: float = declare_setting(
        0.0, "probability of a random action during evaluation", at_least=0, at_most=1
    )
    max_steps: int | None = declare_setting(
        None,
        "maximum episode length; null is the time limit, or scales with the longest episode so far",
        at_least=1,
    )


@dataclass(frozen=True)
class RunSettings:
    """The top-level settings, which belong to neither the agent nor the environment."""

    seed: int = declare_setting(0, "seed of the agent, environments and evaluation", at_least=0)
    total_steps: int | None = declare_setting(
        None,
        "budget in environment steps, summed over all environments",
        at_least=1,
        replaces=("total_episodes",),
    )
    total_episodes: int | None = declare_setting(
        None,
        "budget in episodes; with both budgets, the first one reached ends the run",
        at_least=1,
        replaces=("total_steps",),
    )
    num_envs: int = declare_setting(1, "number of parallel environments", at_least=1, at_most=2**16)
    device: str = declare_setting("auto", "auto, cpu, cuda, cuda:N or mps", scope=Scope.EXECUTION)
    run_dir: str | None = declare_setting(
        None, "output directory; null creates one under runs/", scope=Scope.EXECUTION
    )
    checkpoints: bool = declare_setting(
        True, "write checkpoints for resume; false saves only the policy", scope=Scope.EXECUTION
    )
    checkpoint_seconds: float | None = declare_setting(
        None,
        "seconds between saves; null is 60, or more if saving would take over 1% of the run",
        above=0,
        scope=Scope.EXECUTION,
    )
    log_interval: int | None = declare_setting(
        None,
        "environment steps between log steps; null is a hundredth of the run",
        at_least=1,
        scope=Scope.LOGGING,
    )
    progress: bool = declare_setting(
        True, "show the progress bar and the final summary", scope=Scope.EXECUTION
    )
    pictures: bool = declare_setting(
        True, "plot the Q-values of grid worlds, Taxi and Blackjack", scope=Scope.EXECUTION
    )
    record: Literal["mp4", "gif"] | None = declare_setting(
        None, "record videos of an early and a late episode: mp4 or gif", scope=Scope.EXECUTION
    )
    eval: EvalSettings = field(default_factory=EvalSettings)

    def __post_init__(self) -> None:
        check_device_name(self.device)
        if self.total_steps is None and self.total_episodes is None:
            raise UsageError("A run needs a budget: set total_steps or total_episodes.")

    @property
    def budget(self) -> Budget:
        """`total_steps` and `total_episodes`."""
        return Budget(self.total_steps, self.total_episodes)


@dataclass(frozen=True)
class Config:
    """The complete, validated settings of a run."""

    agent_name: str  # as the user writes it, such as fast_dqn
    algorithm: str  # the algorithm that implements it, such as dqn
    agent: Any  # an instance of the algorithm's settings dataclass
    env_name: str
    env_source: str  # a key of ENV_SETTINGS_BY_SOURCE
    env: EnvSettings
    run: RunSettings

    @property
    def env_label(self) -> str:
        """A short name for the environment: its game, map file, Gymnasium id or catalog name."""
        if isinstance(self.env, AtariSettings):
            return self.env.game
        if isinstance(self.env, GridSettings):
            return Path(self.env.map).stem if self.env.map else self.env_name
        if self.env_name == "gym":
            return self.env.id or "custom"
        return self.env_name

    def to_dict(self) -> dict[str, Any]:
        """Return the nested plain values that config.yaml holds."""
        agent_identity = {"name": self.agent_name, "algorithm": self.algorithm}
        env_identity = {"name": self.env_name, "source": self.env_source}
        return {
            "agent": agent_identity | _convert_section_to_dict(self.agent),
            "env": env_identity | _convert_section_to_dict(self.env),
            **asdict(self.run),
        }


def list_config_settings(agent_class: type, env_class: type) -> dict[str, Setting]:
    """Return every setting of a config with these agent and env settings classes, by dotted key."""
    return (
        list_settings(agent_class, "agent.")
        | list_settings(env_class, "env.")
        | list_settings(RunSettings)
    )


def check_device_name(name: str) -> None:
    """Raise `UsageError` unless `name` is a valid value of `device`."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,2})?", name):
        raise create_unknown_name_error("device", name, ["auto", "cpu", "cuda", "cuda:0", "mps"])


def _convert_section_to_dict(settings: Any) -> dict[str, Any]:
    values = asdict(settings)
    for name in values.keys() & UNTYPED_SETTINGS:
        values[name] = add_type_tags(values[name])
    return values
