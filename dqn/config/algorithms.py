"""The classes that implement each algorithm. They are listed by name and imported on demand."""

from dataclasses import is_dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal, NamedTuple, get_type_hints

from dqn.core.registry import get_component_class, is_registered
from dqn.core.settings import NoSettings
from dqn.core.validation import check_component_name

if TYPE_CHECKING:
    from dqn.core.agent import Agent


class Algorithm(NamedTuple):
    """A built-in algorithm, and the properties that other packages need without importing it."""

    settings_class_name: str
    agent_class_name: str
    representation: Literal["table", "network"] | None = None  # of the learned Q-function
    uses_replay: bool = False


BUILTIN_ALGORITHMS = {
    "dqn": Algorithm(
        "dqn.deep.settings:DQNSettings", "dqn.deep.dqn:DQN", "network", uses_replay=True
    ),
    "pqn": Algorithm("dqn.deep.settings:PQNSettings", "dqn.deep.pqn:PQN", "network"),
    "td": Algorithm("tabular.settings:TDSettings", "tabular.td:TDAgent", "table"),
    "value_iteration": Algorithm(
        "tabular.settings:ValueIterationSettings", "tabular.baselines:ValueIteration"
    ),
    "random": Algorithm("dqn.core.settings:NoSettings", "tabular.baselines:RandomAgent"),
}


def get_agent_class(algorithm: str) -> "type[Agent]":
    """Return the class of a built-in algorithm or of a registered agent."""
    check_component_name("agent", algorithm, BUILTIN_ALGORITHMS)
    if algorithm in BUILTIN_ALGORITHMS:
        return resolve_name(BUILTIN_ALGORITHMS[algorithm].agent_class_name)
    return get_component_class(algorithm, resolve_name("dqn.core.agent:Agent"))


def get_settings_class(algorithm: str) -> type:
    """Return an algorithm's settings dataclass. A user's agent annotates `settings` with it."""
    if algorithm in BUILTIN_ALGORITHMS:
        return resolve_name(BUILTIN_ALGORITHMS[algorithm].settings_class_name)
    annotation = get_type_hints(get_agent_class(algorithm)).get("settings")
    return annotation if isinstance(annotation, type) and is_dataclass(annotation) else NoSettings


def find_builtin_algorithm(algorithm: str) -> Algorithm | None:
    """Return the built-in `algorithm`, or the one whose settings a registered agent extends."""
    if algorithm in BUILTIN_ALGORITHMS or not is_registered(algorithm):
        return BUILTIN_ALGORITHMS.get(algorithm)
    settings_class = get_settings_class(algorithm)
    for name, builtin in BUILTIN_ALGORITHMS.items():
        if issubclass(settings_class, get_settings_class(name)):
            return builtin
    return None
