from itertools import islice

import numpy as np
import pytest
import torch

from dqn.deep.replay import samplers
from dqn.deep.replay.buffer import ReplayBuffer
from dqn.deep.replay.sum_tree import PrefixSumIndex
from dqn.deep.settings import DQNSettings
from tests.deep.replay.helpers import create_replay_spec, generate_random_steps
from tests.helpers import create_seed


@pytest.fixture(autouse=True, params=["sum tree", "prefix sums"])
def select_priority_index(request, monkeypatch):
    """Run each test with the GPU's `PrefixSumIndex` on the CPU too."""
    if request.param == "prefix sums":
        monkeypatch.setattr(samplers, "SumTree", lambda capacity: PrefixSumIndex(capacity, "cpu"))


def create_sampler_and_step_adder(capacity, p_truncate, device="cpu", **settings):
    """Return a sampler, and a function that adds a number of steps to its replay buffer."""
    replay = ReplayBuffer(create_replay_spec(capacity), 0.9, torch.device(device))
    steps = generate_random_steps(np.random.default_rng(0), 1, 1, 0, p_truncate)

    def add_steps(count):
        for step in islice(steps, count):
            replay.add(step)

    return samplers.create_sampler(replay, DQNSettings(**settings), create_seed()), add_steps


@pytest.mark.parametrize("capacity", [1, 2, 7, 64, 100])
def test_priority_index_matches_cumulative_sum(capacity):
    generator = np.random.default_rng(capacity)
    reference = np.zeros(capacity)
    index = samplers.SumTree(capacity)
    for _ in range(200):
        slots = generator.integers(capacity, size=5)
        priorities = 10 ** generator.uniform(-6, 6, 5) * [0, 0, 1, 1, 1]
        index.set_priorities(torch.tensor(slots), torch.tensor(priorities))
        for slot in slots:
            reference[slot] = priorities[slots == slot].max()
        fractions = generator.random(20)
        expected = np.searchsorted(reference.cumsum(), fractions * reference.sum(), "right")
        assert np.array_equal(index.find_slots(torch.tensor(fractions)), expected)
        boundary_slots = index.find_slots(torch.tensor([0.0, 1.0]).double())
        assert reference[boundary_slots.numpy()].all()


@pytest.mark.parametrize("settings", [{}, {"prioritized": True, "priority_exponent": 0}])
def test_sampling_without_priorities_is_uniform_over_stored_transitions(settings):
    sampler, add_steps = create_sampler_and_step_adder(50, p_truncate=1, **settings)
    for _ in range(23):
        add_steps(5)
        sampler.update(sampler.sample(4, 0)[0], torch.tensor([0, 1, 5, 100.0]))
    transition_ids, weights = sampler.sample(100_000, 0)
    unique_ids, counts = np.unique(transition_ids, return_counts=True)
    assert unique_ids.tolist() == list(range(sampler.replay.oldest, 115))
    assert len(unique_ids) < 50
    assert counts == pytest.approx(100_000 / len(unique_ids), rel=0.1)
    assert weights is None or (weights == 1).all()


@pytest.mark.parametrize(
    ("anneal_importance", "final_weights"),
    [(True, [1, 1 / 4, 1 / 9, 1 / 9]), (False, [1, 1 / 2, 1 / 3, 1 / 3])],
)
def test_probabilities_and_importance_weights_match_analytic_values(
    anneal_importance, final_weights
):
    exponents = {"priority_exponent": 0.5, "importance_exponent": 0.5}
    sampler, add_steps = create_sampler_and_step_adder(
        9, p_truncate=0, prioritized=True, anneal_importance=anneal_importance, **exponents
    )
    add_steps(3)
    sampler.sample(1, 0)
    sampler.update(torch.arange(3), torch.tensor([1.0, 16.0, 81.0]))
    add_steps(1)  # gets the maximum priority so far
    for progress, expected in ((0, [1, 1 / 2, 1 / 3, 1 / 3]), (1, final_weights)):
        transition_ids, weights = sampler.sample(23, progress)
        assert np.bincount(transition_ids).tolist() == [1, 4, 9, 9]
        assert weights.numpy() == pytest.approx(np.array(expected)[transition_ids])


@pytest.mark.parametrize("p_truncate", [0, 0.5, 1])
def test_priority_index_contains_exactly_the_stored_transitions(p_truncate):
    sampler, add_steps = create_sampler_and_step_adder(
        20, p_truncate, prioritized=True, priority_exponent=1
    )
    generator = np.random.default_rng(0)
    expected = {}  # priorities by transition id
    max_priority = 1
    for _ in range(200):
        add_steps(generator.choice([1, 3, 19, 45]))
        stored_ids = np.arange(sampler.replay.oldest, sampler.replay.count)
        expected = {key: expected.get(key, max_priority) for key in stored_ids.tolist()}
        transition_ids, weights = sampler.sample(6, 0.5)
        assert weights.isfinite().all()
        actual = sampler._priority_index.priorities
        assert actual[stored_ids % 20].tolist() == list(expected.values())
        assert np.count_nonzero(actual) == len(expected)

        priorities = generator.choice([0, 0.5, 7], 6)
        sampler.update(transition_ids, torch.tensor(priorities))
        for key in transition_ids.tolist():
            expected[key] = max(priorities[transition_ids.numpy() == key].max(), 1e-6)
        max_priority = max(max_priority, priorities.max())


def test_zero_priority_has_a_finite_importance_weight():
    sampler, add_steps = create_sampler_and_step_adder(9, p_truncate=0, prioritized=True)
    add_steps(3)
    sampler.sample(1, 0)
    sampler.update(torch.arange(3), torch.zeros(3))
    transition_ids, weights = sampler.sample(3, 0)
    assert transition_ids.tolist() == [0, 1, 2]
    assert weights.tolist() == [1, 1, 1]


def test_prioritized_sampling_reads_nothing_from_the_device():
    """Meta tensors have no values, so any read would raise."""
    sampler, add_steps = create_sampler_and_step_adder(20, 1, device="meta", prioritized=True)
    for _ in range(3):
        add_steps(15)
        transition_ids, weights = sampler.sample(6, 0.5)
        batch = sampler.replay.gather(sampler.replay.get_slots(transition_ids))
        sampler.update(transition_ids, batch.returns[:, 0])
    assert transition_ids.shape == weights.shape == (6,)
    assert sampler.get_state()["max_priority"].is_meta
