"""The replay buffer against a reference implementation that stores full observations in a list."""

from itertools import islice

import numpy as np
import pytest
import torch

from dqn.deep.networks.encoding import create_encoder
from dqn.deep.replay.buffer import ReplayBuffer, ReplaySpec
from dqn.envs.atari import create_atari_spec
from dqn.envs.settings import AtariSettings
from tests.deep.helpers import DEVICES
from tests.deep.replay.helpers import compute_masks, create_replay_spec, generate_random_steps
from tests.helpers import IMAGE_SPACES, create_seed

GAMMA = 0.9


class ReferenceBuffer:
    def __init__(self, num_envs, n_steps):
        self.n_steps = n_steps
        self.transitions = []
        self.pending_steps = [[] for _ in range(num_envs)]

    def add(self, step):
        for env, pending in enumerate(self.pending_steps):
            pending.append((step.observations[env], step.actions[env], step.rewards[env]))
            is_terminal = step.terminated[env] or step.life_lost[env]
            should_flush = is_terminal or step.truncated[env]
            while pending and (should_flush or len(pending) == self.n_steps):
                self._complete_oldest(pending, step.next_observations[env], is_terminal)

    def cut_off(self, observations):
        for pending, next_observation in zip(self.pending_steps, observations, strict=True):
            while pending:
                self._complete_oldest(pending, next_observation, is_terminal=False)

    def _complete_oldest(self, pending, next_observation, is_terminal):
        n_step_return = sum(GAMMA**k * reward for k, (_, _, reward) in enumerate(pending))
        discount = 0 if is_terminal else GAMMA ** len(pending)
        observation, action, _ = pending.pop(0)
        self.transitions.append((observation, action, n_step_return, discount, next_observation))


def assert_equal_transitions(replay, reference, has_masks=False):
    assert replay.count == len(reference.transitions)
    if len(replay) == 0:
        return
    slots = torch.arange(replay.oldest, replay.count, device=replay.device) % replay.capacity
    batch = replay.gather(slots).to("cpu")
    columns = map(np.array, zip(*reference.transitions[replay.oldest :], strict=True))
    observations, actions, returns, discounts, next_observations = columns
    assert np.array_equal(batch.observations.numpy(), observations)
    assert np.array_equal(batch.actions.numpy(), actions)
    assert np.allclose(batch.returns.numpy()[:, 0], returns, atol=1e-6)
    assert np.allclose(batch.discounts.numpy()[:, 0], discounts, atol=0)
    rows = discounts > 0  # the next observation of a terminal transition is unspecified
    assert np.array_equal(batch.next_observations.numpy()[rows], next_observations[rows])
    if has_masks:
        assert np.array_equal(batch.masks.numpy(), compute_masks(observations))
        assert np.array_equal(
            batch.next_masks.numpy()[rows], compute_masks(next_observations)[rows]
        )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(60))
def test_matches_reference_across_wraparound_termination_and_truncation(seed, device):
    generator = np.random.default_rng(seed)
    num_envs, frame_stack, n_steps = generator.integers(1, [5, 5, 7]).tolist()
    capacity = int(generator.choice([1, 7, 40, 150]))
    p_terminate, p_truncate = generator.choice([0, 0.05, 0.3, 1], 2, p=[0.3, 0.3, 0.25, 0.15])
    p_life_loss = 0.1 * (seed % 2)
    spec = create_replay_spec(capacity, frame_stack, num_envs, n_steps)
    replay = ReplayBuffer(spec, GAMMA, torch.device(device))
    reference = ReferenceBuffer(num_envs, n_steps)
    assert replay.nbytes == spec.nbytes
    min_capacity = capacity if p_truncate == 0 else capacity // 2
    steps = generate_random_steps(
        generator, num_envs, frame_stack, p_terminate, p_truncate, p_life_loss
    )
    for step in islice(steps, 300):
        replay.add(step)
        reference.add(step)
        assert_equal_transitions(replay, reference, has_masks=True)
        assert min(min_capacity, replay.count) <= len(replay) <= capacity
        stacks = torch.as_tensor(replay.current_stacks, device=device)
        assert np.array_equal(replay.gather_observations(stacks).cpu(), step.current_observations)


@pytest.mark.parametrize("seed", range(20))
def test_matches_reference_across_resume_boundaries(seed):
    generator = np.random.default_rng(seed)
    num_envs, frame_stack, n_steps = generator.integers(1, [5, 5, 7]).tolist()
    spec = create_replay_spec(int(generator.choice([7, 150])), frame_stack, num_envs, n_steps)
    replay = ReplayBuffer(spec, GAMMA, torch.device("cpu"))
    reference = ReferenceBuffer(num_envs, n_steps)
    for _ in range(30):
        steps = generate_random_steps(generator, num_envs, frame_stack, 0.1, 0.1 * (seed % 10))
        for step in islice(steps, generator.integers(1, 9)):
            replay.add(step)
            reference.add(step)
            assert_equal_transitions(replay, reference, has_masks=True)
        replay.cut_off()
        reference.cut_off(step.current_observations)
        assert_equal_transitions(replay, reference, has_masks=True)


def test_matches_reference_on_an_atari_game():
    settings = AtariSettings("breakout", frame_size=42, max_frames=700, noop_max=30)
    env_spec = create_atari_spec(settings)
    envs = env_spec.create_vector_env(3)
    spec = ReplaySpec(900, create_encoder(env_spec.spaces), frame_stack=4, num_envs=3, n_steps=3)
    replay = ReplayBuffer(spec, GAMMA, torch.device("cpu"))
    reference = ReferenceBuffer(num_envs=3, n_steps=3)
    envs.reset(create_seed())
    generator = np.random.default_rng(0)
    event_counts = np.zeros(3)
    for _ in range(500):
        envs.step_async(generator.integers(4, size=3))
        step = envs.step_wait()
        replay.add(step)
        reference.add(step)
        event_counts += step.terminated.sum(), step.truncated.sum(), step.life_lost.sum()
    assert event_counts.all()
    assert_equal_transitions(replay, reference)


def test_atari_transition_takes_little_more_memory_than_one_frame():
    spec = ReplaySpec(100_000, create_encoder(IMAGE_SPACES), frame_stack=4, num_envs=8, n_steps=1)
    assert spec.nbytes / 100_000 < 7200
