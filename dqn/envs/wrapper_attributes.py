"""Copying the numeric attributes of custom wrappers, such as running statistics, through JSON.

Only the attributes that have changed since construction are included, and no strings other than
keys, since a wrapper's configuration may be large or confidential.
"""

import base64
import sys
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from importlib import import_module
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np

from dqn.envs.wrapper_stack import GymnasiumEnv, list_layers

MAX_DEPTH = 5
MAX_ELEMENTS_PER_ATTRIBUTE = 10**6
LIBRARY_PACKAGES = ("gymnasium", "dqn")
COLLECTION_TYPES: dict[str, Any] = {"list": list, "tuple": tuple, "deque": deque, "set": set}
_OPAQUE_TYPES = (gym.Env, gym.vector.VectorEnv, gym.Space, ModuleType, type)

type Node = Any  # a value as JSON: None, a bool, a number, a string key, or a dict with a "kind"
type Nodes = Mapping[str, Node]  # by attribute name

# A user's instance may be reused in a later run, whose changes must include the earlier run's.
_initial_nodes_by_wrapper: WeakKeyDictionary[object, Nodes] = WeakKeyDictionary()


class WrapperAttributes:
    """Reads and writes the custom wrappers' attributes. Create it before `env` is first reset."""

    def __init__(self, env: GymnasiumEnv) -> None:
        self._wrappers = {}
        name_counts: Counter[str] = Counter()
        for wrapper in list_layers(env)[:-1]:
            if type(wrapper).__module__.partition(".")[0] not in LIBRARY_PACKAGES:
                name = type(wrapper).__name__
                self._wrappers[f"{name}.{name_counts[name]}"] = wrapper
                name_counts[name] += 1
                _initial_nodes_by_wrapper.setdefault(wrapper, _encode_attributes(wrapper))
        self._initial_values = {key: dict(vars(layer)) for key, layer in self._wrappers.items()}

    def get_all(self) -> dict[str, Nodes]:
        """Return the numeric attributes of each custom wrapper, as JSON data."""
        return {key: _encode_attributes(wrapper) for key, wrapper in self._wrappers.items()}

    def get_changes(self) -> dict[str, Nodes]:
        """Return the part of `get_all` that has changed since the wrappers were constructed."""
        return {
            key: _select_changes(nodes, _initial_nodes_by_wrapper[self._wrappers[key]])
            for key, nodes in self.get_all().items()
        }

    def load(self, nodes_by_wrapper: Mapping[str, Nodes]) -> None:
        """Load the result of `get_all` or `get_changes` into the wrappers of the same classes."""
        for key in nodes_by_wrapper.keys() & self._wrappers.keys():
            wrapper = self._wrappers[key]
            changes = _select_changes(nodes_by_wrapper[key], _encode_attributes(wrapper))
            _load_attributes(wrapper, changes, self._initial_values[key])


class _UnsupportedValueError(Exception):
    """A value is not numeric data, or exceeds a limit."""


class _Encoder:
    """Encodes one attribute, within `MAX_ELEMENTS_PER_ATTRIBUTE`."""

    def __init__(self) -> None:
        self._element_count = 0

    def encode(self, value: Any, depth: int = 0, is_key: bool = False) -> Node:
        self._count_elements(1)
        if value is None or type(value) in (bool, int, float) or (is_key and type(value) is str):
            return value
        torch = sys.modules.get("torch")
        if torch is not None and type(value) is torch.Tensor:
            if not value.is_cpu or value.dtype == torch.bfloat16:  # NumPy cannot view it
                raise _UnsupportedValueError
            return self._encode_array("tensor", value.detach().numpy())
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return self._encode_array("array" if isinstance(value, np.ndarray) else "scalar", value)
        if depth == MAX_DEPTH or callable(value) or isinstance(value, _OPAQUE_TYPES):
            raise _UnsupportedValueError
        if isinstance(value, dict):
            pairs = [
                [self.encode(key, depth + 1, is_key=True), self.encode(item, depth + 1)]
                for key, item in value.items()
            ]
            return {"kind": "dict", "items": pairs}
        for kind, collection_type in COLLECTION_TYPES.items():
            if type(value) is collection_type:
                items = [self.encode(item, depth + 1, is_key) for item in value]
                return {"kind": kind, "items": items}
        if attributes := self.encode_attributes(value, depth + 1):
            return {"kind": "object", "attributes": attributes}
        raise _UnsupportedValueError

    def encode_attributes(self, instance: object, depth: int) -> dict[str, Node]:
        """Return the nodes of those attributes of `instance` that can be encoded."""
        nodes = {}
        for name, value in getattr(instance, "__dict__", {}).items():
            encoder = self if depth else _Encoder()  # the limit is per attribute of a wrapper
            with suppress(_UnsupportedValueError):
                nodes[name] = encoder.encode(value, depth)
        return nodes

    def _encode_array(self, kind: str, array: np.ndarray | np.generic) -> Node:
        self._count_elements(array.size)
        data = base64.b64encode(array.tobytes()).decode()
        return {"kind": kind, "dtype": array.dtype.str, "shape": list(array.shape), "base64": data}

    def _count_elements(self, count: int) -> None:
        self._element_count += count
        if self._element_count > MAX_ELEMENTS_PER_ATTRIBUTE:
            raise _UnsupportedValueError


def _encode_attributes(wrapper: object) -> dict[str, Node]:
    return _Encoder().encode_attributes(wrapper, depth=0)


def _select_changes(
    nodes: Mapping[str, Node], initial_nodes: Mapping[str, Node]
) -> dict[str, Node]:
    """Return the `nodes` that differ from `initial_nodes`, recursing into object nodes."""
    changes = {}
    for name, node in nodes.items():
        initial_node = initial_nodes.get(name, {"kind": "missing"})
        if node == initial_node:
            continue
        if _is_object_node(node) and _is_object_node(initial_node):
            attributes = _select_changes(node["attributes"], initial_node["attributes"])
            node = node | {"attributes": attributes}
        changes[name] = node
    return changes


def _is_object_node(node: Node) -> bool:
    return isinstance(node, dict) and node["kind"] == "object"


def _load_attributes(instance: object, nodes: Nodes, owned_values: Mapping[str, object]) -> None:
    """Set attributes of `instance`. Only the objects in `owned_values` are modified in place.

    That preserves the user's references to them. Any other value may belong to the environment.
    """
    attributes = vars(instance)
    for name, node in nodes.items():
        current_value = attributes.get(name)
        with suppress(_UnsupportedValueError):
            is_owned = current_value is owned_values.get(name)
            attributes[name] = _decode_node(node, current_value, in_place=is_owned)


def _decode_node(node: Node, current_value: Any = None, in_place: bool = False) -> object:
    """Return the value of `node`, with the type and options (`maxlen`) of `current_value`."""
    if not isinstance(node, dict):
        return node
    kind = node["kind"]
    if "base64" in node:
        return _decode_array(node)
    if kind == "object":
        if not hasattr(current_value, "__dict__") or isinstance(current_value, _OPAQUE_TYPES):
            raise _UnsupportedValueError  # no class is ever constructed from saved data
        instance = current_value if in_place else copy(current_value)
        _load_attributes(instance, node["attributes"], owned_values={})
        return instance

    collection_type = dict if kind == "dict" else COLLECTION_TYPES[kind]
    if not isinstance(current_value, collection_type):
        current_value = collection_type()
    if kind == "dict":
        keys = [_decode_node(key_node) for key_node, _ in node["items"]]
        pairs = zip(keys, node["items"], strict=True)
        items: list[Any] = [
            (key, _decode_node(item, current_value.get(key))) for key, (_, item) in pairs
        ]
    else:
        current_items = iter(current_value)
        items = [_decode_node(item, next(current_items, None)) for item in node["items"]]
    if kind == "tuple":
        return tuple(items)
    collection = current_value if in_place else copy(current_value)
    collection.clear()
    if kind == "dict":
        for key, value in items:  # `update` would add to a Counter
            collection[key] = value
    else:
        (collection.update if kind == "set" else collection.extend)(items)
    return collection


def _decode_array(node: Node) -> object:
    array = np.frombuffer(base64.b64decode(node["base64"]), node["dtype"]).reshape(node["shape"])
    if node["kind"] == "scalar":
        return array[()]
    if node["kind"] == "tensor":
        return import_module("torch").tensor(array)
    return array.copy()
