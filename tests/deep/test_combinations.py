"""Every combination of the six extensions and the four heads, through the agent and the loop."""

from functools import cache
from itertools import compress, islice, product

import numpy as np
import pytest

from dqn.core.agent import AgentContext
from dqn.core.loop import generate_steps
from dqn.deep.dqn import DQN
from dqn.deep.settings import BUILTIN_HEADS, DQNSettings
from dqn.envs.gymnasium_spec import create_gymnasium_spec
from dqn.envs.settings import GymSettings
from tests.deep.helpers import DEVICES
from tests.helpers import create_seed

EXTENSIONS = {
    "double": True,
    "dueling": True,
    "n_steps": 3,
    "prioritized": True,
    "noisy": True,
    "munchausen": True,
}
COMBINATIONS = [
    frozenset(compress(EXTENSIONS, flags))
    for flags in product((False, True), repeat=len(EXTENSIONS))
]
SMALL_NETWORK = {"hidden_sizes": (32,), "num_atoms": 11, "num_quantiles": 4, "acting_quantiles": 4}
# With random actions every combination gets the same steps, so only its updates can differ.
SHORT_RUN = {"epsilon": 1.0, "learning_starts": 64, "update_interval": 8, "learning_rate": 0.05}


@cache
def get_taxi_spec():
    return create_gymnasium_spec(GymSettings("Taxi-v4"), None)


@cache
def train_briefly(device="cpu", **settings):
    """Return the Q-table after 8 updates, followed by the last loss."""
    env_spec = get_taxi_spec()
    context = AgentContext(env_spec.spaces, num_envs=16, total_steps=128, device=device)
    agent = DQN(DQNSettings(**(SMALL_NETWORK | SHORT_RUN | settings)), context)
    with agent.allocate_training_resources():
        list(islice(generate_steps(agent, env_spec.create_vector_env(16), create_seed()), 8))
    assert agent.updates == 8
    return np.append(agent.q_table(), agent.get_log_metrics()["train/loss"])


def train_combination(head, names, device="cpu"):
    return train_briefly(device, head=head, **{name: EXTENSIONS[name] for name in sorted(names)})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("head", BUILTIN_HEADS)
def test_every_combination_has_finite_q_values_and_loss(head, device):
    assert len(COMBINATIONS) * len(BUILTIN_HEADS) == 256
    for names in COMBINATIONS:
        assert np.isfinite(train_combination(head, names, device)).all(), names


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("head", BUILTIN_HEADS)
def test_each_extension_changes_the_result_in_every_combination(head, extension):
    for names in COMBINATIONS:
        if extension not in names:
            with_extension = train_combination(head, names | {extension})
            assert not np.allclose(train_combination(head, names), with_extension), names


@pytest.mark.parametrize("head", BUILTIN_HEADS)
def test_equal_settings_give_equal_results(head):
    """Without this, the differences in the other tests could be nondeterminism."""
    uncached_result = train_briefly.__wrapped__(head=head, **EXTENSIONS)
    assert np.array_equal(uncached_result, train_combination(head, EXTENSIONS))


@pytest.mark.parametrize(
    "setting", [{"layer_norm": True}, {"loss": "squared"}, {"tau": 0.5}, {"optimizer": "radam"}]
)
def test_other_settings_change_the_result(setting):
    shared_settings = {"target_update_interval": 16}
    assert not np.allclose(
        train_briefly(**shared_settings), train_briefly(**shared_settings, **setting)
    )
