"""Constructing the head that `agent.head` names."""

from dqn.core.registry import create_component, get_component_class
from dqn.deep.heads.base import Head
from dqn.deep.heads.categorical import CategoricalHead
from dqn.deep.heads.quantile import ImplicitQuantileHead, QuantileHead
from dqn.deep.heads.scalar import ScalarHead
from dqn.deep.settings import DQNSettings
from dqn.utils.errors import UsageError

HEAD_CLASSES: dict[str, type[Head]] = {
    "scalar": ScalarHead,
    "c51": CategoricalHead,
    "qr": QuantileHead,
    "iqn": ImplicitQuantileHead,
}


def create_head(settings: DQNSettings) -> Head:
    """Return the built-in or registered head `settings.head`."""
    head_class = HEAD_CLASSES.get(settings.head) or get_component_class(settings.head, Head)
    head = create_component(head_class, settings=settings)
    if list(head.parameters()):
        raise UsageError(
            f"agent.head={settings.head} has parameters, but only the network is trained. "
            "Increase the head's width to get more outputs, or move the layers to a torso."
        )
    return head
