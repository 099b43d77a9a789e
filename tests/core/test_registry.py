"""Custom components from a file outside the package: selection, saving and error messages."""

import re
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import dqn
from dqn.cli import main
from dqn.config.builders import create_agent
from dqn.config.resolve import resolve_config
from dqn.core import registry
from dqn.deep.acceleration import selection
from tests.core import custom_components
from tests.core.custom_components import SymlogHead, TableAgent
from tests.helpers import REPOSITORY_ROOT, have_equal_weights

SHORT_RUN = {"total_steps": 6000, "log_interval": 6000, "eval__interval": 6000}


def simulate_new_process():
    registry._registered_classes.clear()
    sys.modules.pop("custom", None)


@pytest.fixture(autouse=True)
def write_custom_module():
    """Write custom.py, which creates the file `imported` when it is imported."""
    source = Path(custom_components.__file__).read_text()
    Path("custom.py").write_text(f"{source}\nimport pathlib\npathlib.Path('imported').touch()\n")
    yield
    simulate_new_process()


def test_documented_head_passes_check_agent_and_loads_after_registration():
    page = (REPOSITORY_ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    source = next(example for example in examples if "(dqn.Head)" in example)
    Path("example.py").write_text(source)
    run = runpy.run_path("example.py", run_name="__main__")["run"]
    head_class = type(run.agent.head)
    assert f"class {head_class.__name__}(dqn.Head)" in source
    assert run.summary["exact_return"] > 0.5

    simulate_new_process()
    saved_name = f"__main__:{head_class.__name__}"
    with pytest.raises(dqn.UsageError, match=rf"it, call dqn.register\('{saved_name}'"):
        dqn.load(run.dir)
    dqn.register(saved_name, head_class)
    assert have_equal_weights(dqn.load(run.dir), run.agent)


@pytest.mark.parametrize(
    ("base_agent", "components"),
    [
        ("dqn", {"head": "custom:SymlogHead"}),
        ("dqn", {"torso": "custom:TanhTorso", "kwargs": {"units": 5}}),
        ("dqn", {"sampler": "custom:RecentSampler"}),
        ("dqn", {"exploration": "custom:GaussianExploration"}),
        ("q_learning", {"exploration": "custom:GaussianExploration"}),
        ("q_learning", {"name": "custom:TableAgent"}),
    ],
    ids=str,
)
def test_component_changes_run_and_is_imported_only_if_allowed(train, base_agent, components):
    run = train({"name": base_agent} | components, "taxi", **SHORT_RUN)
    baseline = train(base_agent, "taxi", **SHORT_RUN)
    assert not np.array_equal(run.agent.q_table(), baseline.agent.q_table())

    simulate_new_process()
    Path("imported").unlink()
    for open_run in (dqn.load, dqn.evaluate, lambda path: dqn.load(path, allow="cust,customs")):
        with pytest.raises(dqn.UsageError, match="add allow=custom"):
            open_run(run.dir)
    assert not Path("imported").exists()
    assert np.array_equal(dqn.load(run.dir, allow=["custom"]).q_table(), run.agent.q_table())


def test_commands_train_and_evaluate_custom_head(capsys):
    overrides = ["total_steps=6000", "log_interval=6000", "eval.interval=6000", "run_dir=run"]
    main(["train", "agent=rainbow", "agent.head=custom:SymlogHead", *overrides])
    simulate_new_process()
    capsys.readouterr()
    main(["evaluate", "run", "allow=other,custom"])
    assert "Exact return" in capsys.readouterr().out


def test_registered_class_is_saved_under_registered_name(train):
    dqn.register("symlog", SymlogHead)
    run = train("dqn", "taxi", agent__head=SymlogHead, **SHORT_RUN)
    simulate_new_process()
    with pytest.raises(dqn.UsageError, match=r"dqn.register\('symlog'"):
        dqn.load(run.dir, allow=SymlogHead.__module__)
    dqn.register("symlog", SymlogHead)
    assert have_equal_weights(dqn.load(run.dir), run.agent)


def test_subclass_adds_settings_and_inherits_presets_of_extended_agent(train):
    @dataclass(frozen=True)
    class BonusSettings(dqn.DQNSettings):
        bonus: "float" = 0.0

    class BonusDQN(dqn.DQN):
        settings: BonusSettings
        extends = "double_dqn"

    settings = train({"name": BonusDQN, "bonus": 2}, "taxi", **SHORT_RUN).agent.settings
    assert (settings.bonus, settings.double, settings.learning_rate) == (2.0, True, 2.5e-3)


def test_torso_with_dropout_and_batch_norm_is_reproducible_and_frozen_in_evaluation(train):
    class StochasticTorso(nn.Sequential):
        def __init__(self, shape, settings):
            super().__init__(nn.Linear(*shape, 8), nn.BatchNorm1d(8), nn.Dropout())

    rng_state = torch.get_rng_state()
    first = train("dqn", "taxi", agent__torso=StochasticTorso, total_steps=6000)
    assert torch.equal(torch.get_rng_state(), rng_state)
    second = train("dqn", "taxi", agent__torso=StochasticTorso, **SHORT_RUN)
    assert have_equal_weights(first.agent, second.agent)
    assert first.agent.state_dict()["torso.0.1.module.1.num_batches_tracked"] == first.agent.updates


def test_transposed_array_in_state_dict_round_trips(train):
    class TransposedAgent(TableAgent):
        def state_dict(self):
            return {"table": self.table.T, "count": 3}

        def load_state_dict(self, state):
            self.table = state["table"].T

    run = train(TransposedAgent, "taxi", **SHORT_RUN)
    assert np.array_equal(dqn.load(run.dir).q_table(), run.agent.q_table())


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"state_dict": lambda self: {"weight": torch.ones(2)}}, "'weight' with a Tensor"),
        ({"observe": lambda self, step: None}, r"must call super\(\).observe"),
        ({"__init__": lambda self: None}, r"needs __init__\(self, settings, context\)"),
    ],
)
def test_invalid_agent_class_is_reported_at_start_of_run(train, methods, message):
    agent_class = type("InvalidAgent", (TableAgent,), methods)
    with pytest.raises(dqn.UsageError, match=message):
        train(agent_class, "taxi", total_steps=1e9, log_interval=16)


class ReducedLossHead(dqn.Head):
    def q_values(self, outputs):
        return outputs[:, :, 0]

    def losses(self, taken, target):
        return taken.mean(), taken.mean()


class ParameterizedHead(ReducedLossHead):
    def __init__(self, settings):
        super().__init__(settings)
        self.scale = nn.Parameter(torch.ones(1))


class OutOfRangeSampler(dqn.Sampler):
    def sample(self, count, progress):
        return np.full(count, self.replay.count), None


class OutOfRangeExploration(dqn.Exploration):
    def choose(self, observations, values):
        return np.full(len(values), -1)


@pytest.mark.parametrize(
    ("components", "message"),
    [
        ({"head": "custom:Missing"}, "has no class 'Missing'"),
        ({"head": "custom:symlog"}, "has no class"),
        ({"head": "custom:np.ndarray"}, "has no class"),
        ({"head": "absent:Head"}, "Cannot import absent:Head"),
        ({"head": "custom.py:SymlogHead"}, "as module:Class"),
        ({"head": "custom:RecentSampler"}, "must be a subclass of dqn.Head"),
        ({"name": "custom:RecentSampler"}, "must be a subclass of dqn.Agent"),
        ({"head": dqn.Head}, "must define losses, q_values"),
        ({"head": ReducedLossHead}, "one loss and one priority for each"),
        ({"head": ParameterizedHead}, "only the network is trained"),
        ({"torso": nn.ReLU()}, "Pass the class ReLU itself"),
        ({"name": "pqn", "head": "c51"}, "agent=pqn does not support it"),
        ({"sampler": OutOfRangeSampler}, "<= id < replay.count"),
        ({"exploration": OutOfRangeExploration}, "index of an allowed action"),
        (
            {"name": "expected_sarsa", "exploration": OutOfRangeExploration},
            "needs the probability of each action",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_component_raises_usage_error(train, components, message):
    with pytest.raises(dqn.UsageError, match=message):
        train({"name": "dqn"} | components, "taxi", **SHORT_RUN)


def test_registered_class_cannot_shadow_builtin_name(train):
    dqn.register("c51", ReducedLossHead)
    with pytest.raises(dqn.UsageError, match="is built in"):
        train("dqn", "taxi", agent__head="c51")


@pytest.mark.parametrize(
    ("settings", "is_captured"),
    [
        ({}, True),
        ({"exploration": "custom:GaussianExploration"}, True),
        ({"sampler": "custom:RecentSampler"}, False),
        ({"head": "custom:SymlogHead"}, False),
        ({"torso": "custom:TanhTorso", "kwargs": {"units": 5}}, False),
        ({"head": "custom:SymlogHead", "cuda_graphs": True}, True),
        ({"cuda_graphs": False}, False),
    ],
    ids=str,
)
def test_cuda_graph_captures_custom_component_only_on_request(monkeypatch, settings, is_captured):
    config, env_spec = resolve_config({"agent": {"name": "dqn"} | settings, "env": "frozenlake"})
    agent = create_agent(config, env_spec.spaces, "cpu")
    with agent.allocate_training_resources():
        monkeypatch.setattr(selection, "_is_replay_on_cuda", lambda agent: True)
        fast_paths = agent._learner_selector._select_fast_paths(agent)
    assert ("cuda_graphs" in fast_paths) == is_captured
