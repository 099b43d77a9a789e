"""The names in a checkpoint of format 2. Changing one needs a new format and a migration."""

import json
import re
from pkgutil import resolve_name

import pytest

import dqn
from dqn.storage.state_decoder import StateReader
from dqn.storage.user_state import BUILTIN_NAMED_TUPLES
from dqn.storage.versions import FORMAT_VERSION
from tests.helpers import interrupt_training
from tests.storage.helpers import iterate_nodes, read_checkpoint_state

# The state keys of each object, by its path from the root.
RUN_KEYS = {
    "": """model_checksum agent training_state observations masks has_env_state envs
        env_snapshot metrics_writer plot_writer video_writer""",
    "training_state": """episode_statistics train_seconds save_seconds steps_to_optimal
        seconds_to_optimal metrics log_pending evaluation_pending restart_steps""",
    "training_state.episode_statistics": """finished_count current_episodes recent_episodes
        longest_length recent_successes""",
    "envs": "observations masks elapsed_steps rng_state",
    "metrics_writer": "file_sizes",
    "plot_writer": "history",
    "video_writer": "has_early_video",
}
AGENT_KEYS = """context spaces steps episodes updates progress first_budget rng_state
    predict_rng_state exploration_strategy"""
NETWORK_AGENT_KEYS = f"""{AGENT_KEYS} device head generator global_generator update_metrics learner
    observation_statistics value_scale"""
VALUE_SCALE_KEYS = "absolute_sum squared_sum nonzero_count"
OPTIMIZER_KEYS = "first_moments second_moments step_counts frozen_indices"
RING_BUFFER_KEYS = "count rows"
TABLE_KEYS = {
    "agent": f"""{AGENT_KEYS} tables visit_counts traces episode_states learned_model
        masks_by_state metric_sums""",
    "agent.exploration_strategy": "generator repeated_actions remaining_steps",
    "agent.learned_model": "pairs visited_pairs outcomes visited_pair_count outcome_count",
}
DQN_KEYS = {
    "agent": f"{NETWORK_AGENT_KEYS} replay sampler reward_variance",
    "agent.head": "",
    "agent.value_scale": VALUE_SCALE_KEYS,
    "agent.reward_variance": "counts means squared_deviation_sums weights",
    "agent.learner": "optimizer target_network",
    "agent.learner.optimizer": OPTIMIZER_KEYS,
    "agent.replay": """frames masks indices values insertion_frame_counts oldest current_stacks
        accumulator""",
    "agent.replay.frames": RING_BUFFER_KEYS,
    "agent.replay.masks": RING_BUFFER_KEYS,
    "agent.replay.indices": RING_BUFFER_KEYS,
    "agent.replay.values": RING_BUFFER_KEYS,
    "agent.replay.insertion_frame_counts": RING_BUFFER_KEYS,
    "agent.replay.accumulator": "indices values step_counts",
    "agent.sampler": "generator",
}
RAINBOW_KEYS = DQN_KEYS | {
    "agent.head": "v_min v_max return_range",
    "agent.head.return_range": """bounds min_reward step_count period_start rewards reward_counts
        discounted_sums""",
    "agent.sampler": "generator max_priority indexed_oldest indexed_count priorities",
}
PQN_KEYS = {
    "agent": f"{NETWORK_AGENT_KEYS} rollout rollout_observations shuffle_generator",
    "agent.value_scale": VALUE_SCALE_KEYS,
    "agent.head": "",
    "agent.learner": "optimizer",
    "agent.learner.optimizer": OPTIMIZER_KEYS,
    "agent.rollout": "length arrays",
}

SMALL_DQN = {"hidden_sizes": [8], "learning_starts": 40, "update_interval": 16}
AGENTS_AND_KEYS = {
    "random": ({}, {"agent": AGENT_KEYS}),
    "value_iteration": ({}, {"agent": AGENT_KEYS}),
    "dyna_q": ({"exploration": "persistent"}, TABLE_KEYS),
    "dqn": (SMALL_DQN | {"optimizer": "rmsprop"}, DQN_KEYS),
    "iqn": (SMALL_DQN, DQN_KEYS),
    "rainbow": (SMALL_DQN | {"v_min": None, "v_max": None}, RAINBOW_KEYS),
    "pqn": ({"hidden_sizes": [8], "rollout_steps": 64}, PQN_KEYS),
}


@pytest.fixture(params=AGENTS_AND_KEYS)
def interrupted_agent(request, train):
    """Write a checkpoint of each built-in agent to the run directory `a`, and return its name."""
    settings, _ = AGENTS_AND_KEYS[request.param]
    overrides = {"total_steps": 160, "num_envs": 8, "log_interval": 160, "eval__interval": 160}
    with interrupt_training(at_step=120):
        agent = {"name": request.param, **settings}
        train(agent, "taxi", run_dir="a", env__action_masks=True, **overrides)
    return request.param


def collect_state_keys(node, path=""):
    """Return the state keys of `node` and of the objects in its state, by dotted path."""
    keys_by_path = {path: set(node["state"])}
    for key, child in node["state"].items():
        if isinstance(child, dict) and child["kind"] == "object" and "state" in child:
            keys_by_path |= collect_state_keys(child, f"{path}.{key}".lstrip("."))
    return keys_by_path


def test_state_keys_match_format_2(interrupted_agent):
    _, agent_keys = AGENTS_AND_KEYS[interrupted_agent]
    expected = {path: set(keys.split()) for path, keys in (RUN_KEYS | agent_keys).items()}
    assert FORMAT_VERSION == 2
    assert collect_state_keys(read_checkpoint_state("a")) == expected


def test_checkpoint_of_builtin_classes_has_no_module_or_private_name(interrupted_agent):
    state = read_checkpoint_state("a")
    assert not re.search(r'"(dqn|tabular|torch|numpy)[\w.]*:|"(dqn|tabular)\.', json.dumps(state))
    for node in iterate_nodes(state):
        assert node.get("kind") == "other" or not node.keys() & {"class", "attributes"}
        assert not [key for key in node if key.startswith("_")]


def test_set_state_reads_every_key_that_get_state_writes(interrupted_agent, monkeypatch):
    unread_keys = []

    class RecordingStateReader(StateReader):
        def __init__(self, decoder, nodes, class_name):
            super().__init__(decoder, nodes, class_name)
            self.unread_keys = {key: f"{class_name}.{key}" for key in nodes}
            unread_keys.append(self.unread_keys)

        def __getitem__(self, key):
            self.unread_keys.pop(key, None)
            return super().__getitem__(key)

        def restore(self, key, target):
            self.unread_keys.pop(key, None)
            super().restore(key, target)

    object_count = len(collect_state_keys(read_checkpoint_state("a")))
    monkeypatch.setattr("dqn.storage.state_decoder.StateReader", RecordingStateReader)
    dqn.train(resume="a")
    assert len(unread_keys) == object_count
    # These are read only for a factory's MDP, or for environments without `is_restorable`.
    # test_resume.py and test_resume_boundaries.py cover those cases.
    expected = {
        f"Trainer.{key}" for key in ("model_checksum", "observations", "masks", "env_snapshot")
    }
    assert {name for keys in unread_keys for name in keys.values()} == expected


def test_field_order_of_saved_named_tuples_matches_format_2():
    fields = {name: resolve_name(path)._fields for name, path in BUILTIN_NAMED_TUPLES.items()}
    expected = {
        "Batch": "observations actions returns discounts next_observations masks next_masks",
        "Budget": "total_steps total_episodes",
        "Distributions": "returns probabilities",
        "Step": """observations actions rewards terminated truncated next_observations
            current_observations masks next_masks current_masks life_lost raw_rewards successes""",
        "Target": "returns discounts ahead",
    }
    assert fields == {name: tuple(names.split()) for name, names in expected.items()}
