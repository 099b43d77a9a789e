"""Converting files of format 1 to the current format as they are read.

No other module knows the names of format 1. A checkpoint of format 1 saved each object as its class
name and its attributes, whether a built-in class or the user's had set them.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dqn.core.budget import Budget
from dqn.storage.state_encoder import Node


class SavedClass(NamedTuple):
    """A built-in class of format 1. An object is an instance if it has all of `state_keys`."""

    state_keys: dict[str, str]  # from attribute names to the keys of `get_state`
    # Format 1 saved these two kinds of attributes only for a user's subclass.
    derived_attributes: tuple[str, ...] = ()  # no longer saved
    stateless_attributes: tuple[str, ...] = ()  # now always saved, under the same name


def _parse_renames(text: str) -> dict[str, str]:
    """Return the mapping for tokens of the form "old:new", or "name" for an unchanged name."""
    renames = [token.split(":") for token in text.split()]
    return {names[0]: names[-1] for names in renames}


# Base classes whose attribute names cannot be mistaken for those of an unrelated user's class.
_BASE_CLASSES = {
    "Agent": SavedClass(
        _parse_renames("""steps episodes updates progress first_budget stream:rng_state
            _predict_stream:predict_rng_state rule:exploration_strategy"""),
        stateless_attributes=("context", "spaces"),
    ),
    "NetworkAgent": SavedClass(
        _parse_renames("head generator global_generator last_update:update_metrics"),
        derived_attributes=("heavy", "inputs", "acting"),
        stateless_attributes=("device",),
    ),
    "TDAgent": SavedClass(
        _parse_renames("""tables visits:visit_counts traces memories:episode_states
            model:learned_model known_masks:masks_by_state _totals:metric_sums"""),
        derived_attributes=("bins", "states", "table", "bootstrap", "numbers_per_pair"),
    ),
    "PrioritizedSampler": SavedClass(
        _parse_renames("""generator highest:max_priority _oldest:indexed_oldest
            _count:indexed_count weights:priorities"""),
        derived_attributes=("sums", "_lowest"),
    ),
}
# Classes that an object is matched against only if it is a `NetworkAgent`.
_NETWORK_AGENT_CLASSES = {
    "DQN": SavedClass(
        _parse_renames("replay sampler learner"), derived_attributes=("_update", "_look")
    ),
    "PQN": SavedClass(
        _parse_renames("""rollout seen_so_far:rollout_observations fitter:learner
            shuffler:shuffle_generator""")
    ),
}
# The "old:new" state keys of the other built-in classes, keyed by unqualified saved class name.
_OPTIMIZER_KEYS = (
    "means:first_moments squares:second_moments steps:step_counts frozen:frozen_indices"
)
_STATE_KEYS_BY_CLASS = {
    "Adam": _OPTIMIZER_KEYS,
    "ArrayEnvs": "observations masks elapsed:elapsed_steps stream:rng_state",
    "CategoricalHead": "low:v_min high:v_max seen:return_range",
    "Episodes": "count:finished_count _running:current_episodes _recent:recent_episodes",
    "Fitter": "optimizer",
    "KernelAdam": _OPTIMIZER_KEYS,
    "LearnedModel": """pairs tried:visited_pairs outcomes num_tried:visited_pair_count
        num_outcomes:outcome_count""",
    "Learner": "optimizer target:target_network",
    "Monitor": """episodes:episode_statistics seconds:train_seconds save_seconds steps_to_optimal
        seconds_to_optimal latest:metrics owes_point:log_pending
        owes_evaluation:evaluation_pending""",
    "Persistent": "generator held:repeated_actions left:remaining_steps",
    "RAdam": _OPTIMIZER_KEYS,
    "Replay": """_frames:frames _masks:masks _links:indices _values:values
        _births:insertion_frame_counts oldest stacks:current_stacks windows:accumulator""",
    "ReturnRange": "ends:bounds _rewards:rewards _counts:reward_counts _totals:discounted_sums",
    "Ring": "count filled:rows",
    "RMSProp": _OPTIMIZER_KEYS,
    "Rollout": "length filled:arrays",
    "UniformSampler": "generator",
    "Windows": "links:indices values counts:step_counts",
}
# The state that format 1 lacks, with values that keep a run's behavior.
_NEW_STATE_BY_CLASS: dict[str, dict[str, Node]] = {
    "DQN": {"reward_variance": None},
    "Episodes": {"longest_length": 0, "recent_successes": {"kind": "list", "items": []}},
    "Monitor": {"restart_steps": {"kind": "list", "items": []}},
    "NetworkAgent": {"observation_statistics": None, "value_scale": None},
    "ReturnRange": {"min_reward": 0.0, "step_count": 0, "period_start": 0},
}
_NEW_NODE_NUMBER = -1  # no "same" node refers to this number
_EPISODE_STATE_FIELDS = _parse_renames("traces:trace_count holding:has_pending_update")
_NAMED_TUPLES = {
    "dqn.core.agent:Distributions": "Distributions",
    "dqn.core.step:Step": "Step",
    "dqn.deep.heads:Target": "Target",
    "dqn.deep.update:Batch": "Batch",
}


def migrate_metadata(metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the metadata of a policy or checkpoint, with the keys that format 1 lacks."""
    if metadata["format_version"] > 1:
        return metadata
    budget = Budget(metadata["config"]["total_steps"], metadata["config"].get("total_episodes"))
    progress = min(budget.compute_fraction(metadata["steps"], metadata["episodes"]), 1.0)
    return {
        "masked": False,
        "channel_axis": None,
        "progress": progress,
        "longest_episode": 0,
        "statistics": [],
        "wrapper_attributes": {},
        "observation_normalization": None,  # such a policy takes the wrapper's output
        **metadata,
    }


def migrate_checkpoint_state(state: Node, format_version: int) -> Node:
    """Return the content of a checkpoint's state.json in the current format."""
    if format_version > 1:
        return state
    env_attributes = state["envs"]["attributes"]
    plot_attributes = state["monitor"]["attributes"]["album"]["attributes"]
    file_sizes = {"kind": "dict", "items": list(state["curves"].items())}
    checksum = state["model"]
    trainer_state = {
        "model_checksum": {"kind": "list", "items": checksum} if checksum else None,
        "agent": _migrate_node(state["agent"]),
        "training_state": _migrate_node(state["monitor"]),
        "observations": env_attributes["observations"],
        "masks": env_attributes["masks"],
        "has_env_state": state["restorable"],
        "envs": _migrate_node(state["envs"]) if state["restorable"] else None,
        "env_snapshot": None,
        "metrics_writer": _create_object_node({"file_sizes": file_sizes}),
        "plot_writer": _create_object_node({"history": plot_attributes["_history"]}),
        "video_writer": _create_object_node({"has_early_video": plot_attributes["_filmed"]}),
    }
    return _create_object_node(trainer_state)


def _create_object_node(state: dict[str, Node]) -> Node:
    return {"kind": "object", "state": state, "number": _NEW_NODE_NUMBER}


def _migrate_node(node: Node) -> Node:
    if not isinstance(node, dict):
        return node
    if node["kind"] == "object":
        return _migrate_object(node)
    if node["kind"] == "dict":
        return node | {"items": [list(map(_migrate_node, pair)) for pair in node["items"]]}
    if "items" in node:
        node = node | {"items": list(map(_migrate_node, node["items"]))}
        if node.get("class") in _NAMED_TUPLES:
            node["class"] = _NAMED_TUPLES[node["class"]]
    return node


def _migrate_object(node: Node) -> Node:
    """Split an object's attributes into the state of its built-in class and user attributes."""
    attributes = {name: _migrate_node(item) for name, item in node.get("attributes", {}).items()}
    state = _extract_base_state(attributes)
    module_name, _, class_name = node["class"].partition(":")
    migrated = {"kind": "object", "number": node["number"], "state": state}
    if "state_dict" in node:
        migrated["state_dict"] = _migrate_node(node["state_dict"])

    if module_name.partition(".")[0] in ("dqn", "tabular"):
        state_keys = _parse_renames(_STATE_KEYS_BY_CLASS.get(class_name, ""))
        if "frozen" in state_keys:
            attributes.setdefault("frozen", {"kind": "tuple", "items": []})
        state |= {key: attributes[name] for name, key in state_keys.items()}
        state |= _NEW_STATE_BY_CLASS.get(class_name, {})
        return migrated
    # This may be a Sampler or an Exploration. If it is neither, the decoder ignores `state`.
    if "generator" in attributes:
        state.setdefault("generator", attributes["generator"])
    return migrated | {"class": node["class"], "attributes": attributes}


def _extract_base_state(attributes: dict[str, Node]) -> dict[str, Node]:
    """Pop the built-in base classes' entries from `attributes`, and return them as a state dict."""
    base_classes = _find_matching_classes(_BASE_CLASSES, attributes)
    if "NetworkAgent" in base_classes:
        base_classes |= _find_matching_classes(_NETWORK_AGENT_CLASSES, attributes)
    state: dict[str, Node] = {}
    for class_name, saved_class in base_classes.items():
        state |= _NEW_STATE_BY_CLASS.get(class_name, {})
        state |= {key: attributes.pop(name) for name, key in saved_class.state_keys.items()}
        for name in saved_class.derived_attributes:
            attributes.pop(name, None)
        for name in saved_class.stateless_attributes:
            state[name] = attributes.pop(name, {"kind": "other", "number": _NEW_NODE_NUMBER})
    if "TDAgent" in base_classes:
        array_node = state["episode_states"]
        fields = [
            [_EPISODE_STATE_FIELDS.get(name, name), dtype] for name, dtype in array_node["dtype"]
        ]
        state["episode_states"] = array_node | {"dtype": fields}
    return state


def _find_matching_classes(
    classes: Mapping[str, SavedClass], attributes: Mapping[str, Node]
) -> dict[str, SavedClass]:
    return {
        name: saved_class
        for name, saved_class in classes.items()
        if saved_class.state_keys.keys() <= attributes.keys()
    }
