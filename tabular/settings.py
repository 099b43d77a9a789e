"""The settings of the tabular agents."""

from dataclasses import dataclass
from typing import Literal

from dqn.core.fields import declare_setting
from dqn.core.settings import LearningSettings
from dqn.utils.errors import UsageError

Bootstrap = Literal["max", "sarsa", "expected", "double"]


@dataclass(frozen=True)
class TDSettings(LearningSettings):
    """The settings of Q-learning, SARSA and the other temporal-difference methods."""

    learning_rate: float = declare_setting(0.1, "initial learning rate", above=0, at_most=1)
    visit_exponent: float = declare_setting(
        0.0,
        "the n-th update of a state-action pair is divided by n to this power",
        at_least=0,
        at_most=1,
    )
    initial_value: float = declare_setting(
        0.0, "initial Q-value; an optimistic one drives exploration"
    )
    bootstrap: Bootstrap = declare_setting(
        "max", "estimate of the next state's value: max, sarsa, expected or double"
    )
    trace_decay: float = declare_setting(
        0.0, "lambda of the replacing eligibility traces", at_least=0, at_most=1
    )
    planning_steps: int = declare_setting(
        0, "updates from a learned model per environment step (Dyna)", at_least=0, at_most=10_000
    )
    bins: tuple[int, ...] | None = declare_setting(
        None,
        "bin count for each dimension of a Box, or one for all; null is 10, or one per integer",
        at_least=1,
    )
    bin_ranges: tuple[tuple[float, ...], ...] | None = declare_setting(
        None, "[low, high] for each dimension of a Box; null uses the space's bounds"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bootstrap == "double" and self.trace_decay:
            raise UsageError(
                f"Double Q-learning has no traces, but agent.trace_decay is {self.trace_decay}. "
                "Set agent.trace_decay=0."
            )
        if self.bootstrap == "expected" and self.exploration:
            raise UsageError(
                "Expected SARSA needs the probability of each action, which "
                f"agent.exploration={self.exploration} does not provide. Use agent=sarsa."
            )
        for bounds in self.bin_ranges or ():
            if len(bounds) != 2 or bounds[0] >= bounds[1]:
                raise UsageError(
                    "agent.bin_ranges must list [low, high] pairs with low below high, not "
                    f"{list(bounds)}."
                )


@dataclass(frozen=True)
class ValueIterationSettings:
    """The settings of value iteration."""

    gamma: float | None = declare_setting(
        None, "discount factor; null is env.reference_gamma", at_least=0, at_most=1
    )
    slow_sweeps: int = declare_setting(
        0, "initial steps that run one sweep each, to animate convergence", at_least=0
    )
