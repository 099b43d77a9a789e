"""Saving, loading and resuming a network that a callback has pruned or parametrized."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

import dqn
from tests.helpers import SMALL_DQN, have_equal_weights, interrupt_training

SHORT_RUN = {
    "total_steps": 128,
    "num_envs": 4,
    "log_interval": 80,
    "eval__interval": 10**9,
    "eval__episodes": 1,
    "eval__max_steps": 2,
}
STATES = np.arange(16)


def prune_layer(layer):
    prune.l1_unstructured(layer, "bias", 0.5)
    for _ in range(2):
        prune.l1_unstructured(layer, "weight", 0.5)


def apply_tanh(layer):
    parametrize.register_parametrization(layer, "weight", nn.Tanh())


def create_callback(modify_layer):
    def modify_output_layer(log_step):
        if log_step.steps == 80:
            modify_layer(log_step.agent.network.output)

    return modify_output_layer


@pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")
@pytest.mark.parametrize(
    "modify_layer",
    [
        prune_layer,
        apply_tanh,
        parametrizations.weight_norm,
        parametrizations.spectral_norm,
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
    ],
)
def test_policy_loads_with_equal_q_values(train, modify_layer):
    run = train(SMALL_DQN, "frozenlake", callback=create_callback(modify_layer), **SHORT_RUN)
    expected_q_values = run.agent.q_values(STATES)
    np.testing.assert_allclose(dqn.load(run.dir).q_values(STATES), expected_q_values, rtol=1e-6)

    state = run.agent.state_dict()
    with torch.no_grad():
        for parameter in run.agent.network.parameters():
            parameter.add_(1)
    run.agent.load_state_dict(state)
    np.testing.assert_array_equal(run.agent.q_values(STATES), expected_q_values)


@pytest.mark.parametrize("agent", [SMALL_DQN, {"name": "pqn", "hidden_sizes": [16]}])
def test_pruned_run_resumes_bit_for_bit(train, agent):
    overrides = {"callback": create_callback(prune_layer), **SHORT_RUN}
    expected_agent = train(agent, "frozenlake", **overrides).agent
    with interrupt_training(at_step=100):
        train(agent, "frozenlake", run_dir="a", **overrides)
    resumed_agent = dqn.train(resume="a", progress=False).agent
    assert have_equal_weights(expected_agent, resumed_agent)
    assert (resumed_agent.state_dict()["output.weight"] == 0).mean() == 0.75


def test_resume_refuses_a_parametrization_from_a_callback(train):
    run = train(SMALL_DQN, "frozenlake", callback=create_callback(apply_tanh), **SHORT_RUN)
    with pytest.raises(dqn.UsageError, match=r"parametrization that was added to output\.weight"):
        dqn.train(resume=run.dir, total_steps=160)
    assert (run.dir / "summary.json").exists()


def test_parametrization_from_a_constructor_resumes(train):
    class WeightNormDQN(dqn.DQN):
        def __init__(self, settings, context):
            super().__init__(settings, context)
            parametrizations.weight_norm(self.network.output)

    agent = SMALL_DQN | {"name": WeightNormDQN}
    expected_agent = train(agent, "frozenlake", **SHORT_RUN).agent
    with interrupt_training(at_step=100):
        train(agent, "frozenlake", run_dir="a", **SHORT_RUN)
    assert have_equal_weights(expected_agent, dqn.train(resume="a", progress=False).agent)
