"""Checkpointing user-defined classes that implement no serialization methods."""

import itertools
import random
from collections import defaultdict, deque, namedtuple

import numpy as np
import pytest
import torch
from torch import nn

import dqn
from tests.helpers import have_equal_weights, interrupt_training
from tests.storage.helpers import iterate_nodes, read_checkpoint_state

pytestmark = pytest.mark.filterwarnings("error:A checkpoint")
Transition = namedtuple("Transition", "state action target")
SHORT_RUN = {"total_steps": 480, "num_envs": 8, "log_interval": 240, "eval__interval": 480}
SMALL_DQN = {"learning_starts": 40, "update_interval": 16, "batch_size": 8, "hidden_sizes": [8]}


class ReplayMemory:
    def __init__(self):
        self.transitions = deque(maxlen=50)
        self.rng = random.Random(0)


class TutorialAgent(dqn.LearningAgent):
    """Holds its state in a module, an optimizer, nested containers and a stored `Step`."""

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.values = nn.Embedding.from_pretrained(torch.zeros(500, 6), freeze=False)
        self.optimizer = torch.optim.SGD(self.values.parameters(), 0.1, momentum=0.9)
        self.memory = ReplayMemory()
        self.previous_step = None
        self.visit_counts = defaultdict(lambda: defaultdict(int))
        self.compute_bonus = lambda count: count**-0.5

    def q_values(self, observations):
        return self.values.weight.detach().numpy()[observations]

    def observe(self, step):
        state, action = int(step.observations[0]), int(step.actions[0])
        self.visit_counts[state][action] += 1
        target = step.rewards[0] + self.compute_bonus(self.visit_counts[state][action])
        self.memory.transitions.append(Transition(state, action, target))
        state, action, target = self.memory.rng.choice(self.memory.transitions)
        if self.previous_step is not None:
            error = self.values.weight[state, action] - target - self.previous_step.rewards[1]
            self.optimizer.zero_grad()
            error.square().backward()
            self.optimizer.step()
        self.previous_step = step
        super().observe(step)

    def state_dict(self):
        return {"values": self.values.weight.detach().numpy()}

    def load_state_dict(self, state):
        self.values.weight.data.copy_(torch.tensor(state["values"]))


class DropoutTorso(nn.Sequential):
    def __init__(self, shape, settings):
        super().__init__(nn.Linear(shape[0], 8), nn.BatchNorm1d(8), nn.Dropout())


class SequentialSampler(dqn.Sampler):
    position = 0

    def sample(self, count, progress):
        self.position += count
        return self.replay.oldest + (self.position + np.arange(count)) % len(self.replay), None


class CountBasedExploration(dqn.Exploration):
    def __init__(self, agent):
        super().__init__(agent)
        self.counts = np.ones((500, 6))

    def choose(self, observations, values):
        bonuses = self.generator.random(values.shape) / self.counts[observations]
        actions = np.argmax(values + bonuses, axis=1)
        self.counts[observations, actions] += 1
        return actions


class RewardDecayDQN(dqn.DQN):
    observe_count = 0

    def observe(self, step):
        self.observe_count += 1
        super().observe(step._replace(rewards=step.rewards / self.observe_count))


class StateAggregationAgent(dqn.LearningAgent):
    """Uses the names `get_state` and `set_state` for a purpose other than checkpoints."""

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.table = np.zeros((50, 6))

    def get_state(self, observation):
        return observation // 10

    def set_state(self, state, action, value):
        self.table[state, action] = value

    def q_values(self, observations):
        return self.table[self.get_state(observations)]

    def observe(self, step):
        targets = step.rewards + 0.5 * self.q_values(step.next_observations).max(axis=1)
        self.set_state(self.get_state(step.observations), step.actions, targets)
        super().observe(step)

    def state_dict(self):
        return {"table": self.table}

    def load_state_dict(self, state):
        self.table = state["table"]


STATEFUL_COMPONENTS = {
    "name": RewardDecayDQN,
    "torso": DropoutTorso,
    "sampler": SequentialSampler,
    "exploration": CountBasedExploration,
}


@pytest.mark.parametrize(
    "agent",
    [TutorialAgent, STATEFUL_COMPONENTS | SMALL_DQN, StateAggregationAgent],
    ids=["tutorial_agent", "dqn_components", "unrelated_get_state"],
)
def test_user_classes_resume_bit_for_bit(train, agent):
    uninterrupted = train(agent, "taxi", **SHORT_RUN)
    with interrupt_training(at_step=200):
        train(agent, "taxi", run_dir="a", **SHORT_RUN)
    assert have_equal_weights(dqn.train(resume="a").agent, uninterrupted.agent)


def test_unsupported_attribute_is_reported_and_can_be_listed_in_rebuilt(train):
    class IteratorAgent(StateAggregationAgent):
        def observe(self, step):
            self.counter = itertools.count()
            super().observe(step)

    with (
        pytest.warns(match="cannot save IteratorAgent.counter, of type `count`"),
        interrupt_training(at_step=200),
    ):
        train(IteratorAgent, "taxi", run_dir="a", **SHORT_RUN)
    message = r"IteratorAgent.counter was of type `count`.*rebuilt = \('counter',\)"
    with pytest.raises(dqn.UsageError, match=message):
        dqn.train(resume="a")
    IteratorAgent.rebuilt = ("counter",)
    assert dqn.train(resume="a").summary["steps"] == 480


class TrivialAgent(dqn.Agent):
    def q_values(self, observations):
        return np.zeros((len(observations), self.spaces.num_actions))

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


class TrivialLearningAgent(TrivialAgent, dqn.LearningAgent):
    pass


class TrivialDQN(dqn.DQN):
    pass


class TrivialHead(dqn.Head):
    def q_values(self, outputs):
        return outputs.squeeze(2)

    def losses(self, taken, target):
        errors = (target.returns - taken).squeeze(1)
        return errors.square(), errors.abs()


class TrivialSampler(dqn.Sampler):
    def sample(self, count, progress):
        return self.generator.integers(self.replay.oldest, self.replay.count, count), None


class TrivialExploration(dqn.Exploration):
    def choose(self, observations, values):
        return values.argmax(axis=1)


@pytest.mark.parametrize(
    ("key", "user_class", "other_settings"),
    [
        ("name", TrivialAgent, {}),
        ("name", TrivialLearningAgent, {}),
        ("name", TrivialDQN, SMALL_DQN),
        ("head", TrivialHead, SMALL_DQN),
        ("sampler", TrivialSampler, SMALL_DQN),
        ("exploration", TrivialExploration, SMALL_DQN),
    ],
)
def test_attributes_of_builtin_base_class_are_not_saved_by_reflection(
    train, key, user_class, other_settings
):
    run = train({key: user_class, **other_settings}, "taxi", **SHORT_RUN)
    reflected_attributes = {
        node["class"]: node["attributes"]
        for node in iterate_nodes(read_checkpoint_state(run.dir))
        if "attributes" in node
    }
    assert reflected_attributes == {f"{__name__}:{user_class.__name__}": {}}


class EpisodeRecord:
    def __init__(self, agent):
        self.spaces = agent.spaces
        self.device = agent.device


def test_objects_created_in_training_keep_their_references_to_spaces_and_device(train):
    class RecordingDQN(dqn.DQN):
        def observe(self, step):
            if self.steps == 0:
                self.record = EpisodeRecord(self)
            super().observe(step)

    with interrupt_training(at_step=200):
        train({"name": RecordingDQN, **SMALL_DQN}, "taxi", run_dir="a", **SHORT_RUN)
    agent = dqn.train(resume="a").agent
    assert agent.record.spaces is agent.spaces
    assert agent.record.device is agent.device


def test_common_private_names_of_a_subclass_do_not_affect_training(train):
    class PrivateNamesDQN(dqn.DQN):
        def __init__(self, settings, context):
            super().__init__(settings, context)
            self._max_steps = context.total_steps // 2
            self._encoder = self._learner = self._rng_state = self._exploration_strategy = None

        def get_metrics(self):
            return {"name": "not a number"}

    expected = train({"name": TrivialDQN, **SMALL_DQN}, "taxi", **SHORT_RUN)
    with interrupt_training(at_step=200):
        train({"name": PrivateNamesDQN, **SMALL_DQN}, "taxi", run_dir="a", **SHORT_RUN)
    assert have_equal_weights(dqn.train(resume="a").agent, expected.agent)
