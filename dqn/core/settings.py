"""The settings that all learning agents share."""

from dataclasses import dataclass
from typing import Any

from dqn.core.fields import Section, declare_setting
from dqn.utils.errors import UsageError


def _select_linear_schedule(layer: Section, inherited: Section) -> Section:
    """Clear the inherited schedules that would take precedence over the layer's linear one."""
    if layer.get("exploration_decay") is not None:
        return {}
    return dict.fromkeys(("exploration_decay", "exploration_time_constant", "exploration_steps"))


def _decay_to_zero(layer: Section, inherited: Section) -> Section:
    """Let an exponential schedule decay to 0, unless its layer sets `exploration_final_eps`."""
    return {} if layer["exploration_decay"] is None else {"exploration_final_eps": 0.0}


@dataclass(frozen=True)
class NoSettings:
    """The settings of an agent that has none."""


@dataclass(frozen=True)
class LearningSettings:
    """The discount, learning rate and exploration settings. Extend it to add your own fields."""

    gamma: float = declare_setting(0.99, "discount factor", at_least=0, at_most=1)
    learning_rate: float = declare_setting(1e-3, "initial learning rate", above=0)
    learning_rate_decay: float = declare_setting(
        0.0, "fraction by which the learning rate decays linearly", at_least=0, at_most=1
    )
    exploration_initial_eps: float = declare_setting(
        1.0, "initial epsilon, the probability of a random action", at_least=0, at_most=1
    )
    exploration_final_eps: float = declare_setting(0.05, "final epsilon", at_least=0, at_most=1)
    exploration_fraction: float = declare_setting(
        0.1,
        "fraction of the run over which epsilon decays linearly",
        at_least=0,
        at_most=1,
        implies=_select_linear_schedule,
    )
    exploration_steps: int | None = declare_setting(
        None,
        "steps over which epsilon decays linearly; replaces exploration_fraction",
        at_least=1,
        implies=_select_linear_schedule,
    )
    exploration_time_constant: int | None = declare_setting(
        None,
        "steps in which epsilon's distance to its final value falls by a factor of e; replaces the "
        "linear decay",
        at_least=1,
        replaces=("exploration_decay",),
    )
    exploration_decay: float | None = declare_setting(
        None,
        "multiplies epsilon after each episode; replaces the linear decay",
        at_least=0,
        at_most=1,
        implies=_decay_to_zero,
    )
    epsilon: float | None = declare_setting(
        None, "constant epsilon; replaces the exploration_* settings", at_least=0, at_most=1
    )
    temperature: float | None = declare_setting(
        None, "temperature of softmax exploration; replaces epsilon", above=0
    )
    exploration: str | None = declare_setting(
        None,
        "exploration strategy: persistent, which repeats random actions, or module:Class",
        builtin_components=("persistent",),
    )
    kwargs: dict[str, Any] = declare_setting(
        {}, "values for custom components, as agent.kwargs.NAME=VALUE"
    )

    def __post_init__(self) -> None:
        if self.exploration_initial_eps < self.exploration_final_eps:
            raise UsageError(
                f"agent.exploration_initial_eps ({self.exploration_initial_eps}) is below "
                f"agent.exploration_final_eps ({self.exploration_final_eps}). Set both, or set "
                "agent.epsilon for a constant epsilon."
            )
