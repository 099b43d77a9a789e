"""`dqn.check_agent` passes correct agents, and locates each injected defect."""

import pytest

import dqn
from dqn.config.catalog import list_names
from dqn.deep.heads.quantile import QuantileHead
from dqn.deep.replay.buffer import ReplayBuffer
from dqn.diagnostics.check_agent import GAMMA

DISTRIBUTIONAL_AGENTS = {"qr_dqn", "iqn", "rainbow"}
# On the probe tasks, each of these has the extensions of another agent, or a subset of them.
REDUNDANT_AGENTS = {"dqn_nature", "double_dqn", "dueling_dqn", "der", "c51"}
SLOW_AGENTS = {"btr"}  # iqn, munchausen_dqn and rainbow cover its extensions separately
LEARNING_AGENTS = sorted(set(list_names("agent")) - {"random"} - REDUNDANT_AGENTS - SLOW_AGENTS)


@pytest.mark.parametrize("agent", LEARNING_AGENTS)
def test_builtin_agent_passes_all_probe_tasks(agent):
    errors = dqn.check_agent(agent)
    assert len(errors) == (10 if agent in DISTRIBUTIONAL_AGENTS else 9)
    assert errors.get("two-point distribution", 0) < 0.06


def test_c51_with_munchausen_bonus_passes_all_probe_tasks():
    """The automatic support has to cover the returns including the bonus."""
    assert len(dqn.check_agent({"name": "c51", "munchausen": True})) == 10


@pytest.mark.parametrize(
    ("observations", "overrides"), [("vector", {}), ("image", {"agent.convolutions": [[4, 6, 6]]})]
)
def test_dqn_passes_with_vector_and_image_observations(observations, overrides):
    assert len(dqn.check_agent("dqn", observations, **overrides)) == 9


def find_failing_task(agent="dqn"):
    with pytest.raises(dqn.LadderError, match=r"should be|quantiles|state_dict") as error_info:
        dqn.check_agent(agent)
    return error_info.value.rung


def patch_replay_batches(monkeypatch, transform_batch):
    gather = ReplayBuffer.gather
    monkeypatch.setattr(ReplayBuffer, "gather", lambda *args: transform_batch(gather(*args)))


def test_detects_truncation_treated_as_termination():
    class TruncationAsTerminationDQN(dqn.DQN):
        def observe(self, step):
            super().observe(step._replace(terminated=step.terminated | step.truncated))

    assert find_failing_task(TruncationAsTerminationDQN) == "time limit"


def test_detects_wrong_discount(monkeypatch):
    patch_replay_batches(monkeypatch, lambda batch: batch._replace(discounts=batch.discounts**2))
    assert find_failing_task() == "delayed reward"


def test_detects_full_n_step_discount_on_short_window(monkeypatch):
    def apply_full_discount(batch):
        return batch._replace(discounts=(batch.discounts > 0) * GAMMA**3)

    patch_replay_batches(monkeypatch, apply_full_discount)
    assert find_failing_task({"name": "dqn", "n_steps": 3}) == "time limit"


def test_detects_n_step_return_with_one_step_next_observation(monkeypatch):
    def use_one_step_successor(batch):
        has_advanced = batch.next_observations > batch.observations
        return batch._replace(next_observations=batch.observations + has_advanced)

    patch_replay_batches(monkeypatch, use_one_step_successor)
    assert find_failing_task({"name": "dqn", "n_steps": 3}) == "long chain"


def test_detects_update_of_wrong_action(monkeypatch):
    patch_replay_batches(monkeypatch, lambda batch: batch._replace(actions=batch.actions * 0))
    assert find_failing_task() == "reward by action"


def test_detects_bootstrap_after_termination(monkeypatch):
    patch_replay_batches(monkeypatch, lambda batch: batch._replace(discounts=batch.discounts + 0.5))
    assert find_failing_task() == "constant reward"


def test_detects_mean_instead_of_max_over_next_actions(monkeypatch):
    monkeypatch.setattr(dqn.Head, "mix", lambda self, outputs, policy: outputs.mean(1))
    assert find_failing_task() == "best next action"


def test_detects_state_dict_that_is_not_loaded(monkeypatch):
    monkeypatch.setattr(dqn.DQN, "load_state_dict", lambda self, state: None)
    assert find_failing_task() == "saving"


def test_detects_quantiles_that_all_regress_to_median(monkeypatch):
    def split_with_median_fractions(head, outputs):
        return outputs, head.fractions.new_full(head.fractions.shape, 0.5)

    monkeypatch.setattr(QuantileHead, "split_outputs", split_with_median_fractions)
    assert find_failing_task("qr_dqn") == "two-point distribution"
