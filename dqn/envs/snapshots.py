"""Saving and restoring the attributes of a Gymnasium environment, if they are plain data.

Every mutable object that is reachable from the environment gets a number, and an entry that lists
its items. A snapshot has only the items that have changed since construction. An object that
existed then is restored in place, so references to it stay valid, and no class is ever constructed
from saved data.
"""

import json
import logging
import random
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from dqn.utils.syntax_trees import compute_digest

# The limits for one environment. They bound the time that its construction and a checkpoint take.
MAX_VALUE_COUNT = 10_000
MAX_ARRAY_BYTES = 2**20
CONSTANT_TYPES = (
    *(type, ModuleType, FunctionType, BuiltinFunctionType, MethodType, partial, np.ufunc),
    *(np.dtype, Enum, PurePath, range, slice, frozenset, logging.Logger),
)
CONTAINER_TYPES: dict[str, type] = {"list": list, "dict": dict, "set": set, "deque": deque}
BIT_GENERATOR_NAMES = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
CACHE_ATTRIBUTE = "_cached_spec"  # of Gymnasium's wrappers

type Node = Any  # None, a bool, a number, a string, or a list that starts with its kind
type Entry = tuple[str, list[str]]  # an object's kind, and the nodes of its items as JSON


class SnapshotCodec:
    """Creates and loads the snapshots of `env`. Construct it before `env` is first reset."""

    def __init__(self, env: object) -> None:
        self._initial_objects: list[object] = []
        self._initial_entries: list[Entry] = []
        with suppress(_UnsupportedValueError):
            encoder = _GraphEncoder([env], accepts_new_instances=True)
            self._initial_entries = encoder.encode_objects()
            self._initial_objects = encoder.objects

    def create_snapshot(self) -> str | None:
        """Return the current state as JSON, or None if it is not plain data within the limits."""
        if not self._initial_objects:
            return None
        try:
            encoder = _GraphEncoder(self._initial_objects, accepts_new_instances=False)
            entries = encoder.encode_objects()
        except _UnsupportedValueError:
            return None
        changes: list[tuple[str, Sequence[str | int]]] = list(entries)
        for number, (kind, initial_items) in enumerate(self._initial_entries):
            if not _is_generator(encoder.objects[number]):  # it may be unseeded and unused
                indices = {item: index for index, item in enumerate(initial_items)}
                changes[number] = kind, [indices.get(item, item) for item in entries[number][1]]
        return json.dumps([self._compute_digest(entries), changes])

    def matches_snapshot(self, snapshot: str) -> bool:
        """Return whether this instance was constructed with the values that `snapshot` omits."""
        digest, changes = json.loads(snapshot)
        try:
            return digest == self._compute_digest(self._expand_changes(changes))
        except IndexError:
            return False

    def load_snapshot(self, snapshot: str) -> None:
        """Restore a `snapshot` that passes `matches_snapshot`."""
        _, changes = json.loads(snapshot)
        entries = [
            (kind, list(map(json.loads, items))) for kind, items in self._expand_changes(changes)
        ]
        new_entries = entries[len(self._initial_objects) :]
        objects = [*self._initial_objects, *(_create_object(*entry) for entry in new_entries)]
        for destination, (kind, nodes) in zip(objects, entries, strict=True):
            _load_items(destination, kind, [_decode_node(node, objects) for node in nodes])

    def _expand_changes(self, changes: Sequence[tuple[str, Sequence[str | int]]]) -> list[Entry]:
        """Replace each index in `changes` by the initial item that it stands for."""
        entries = []
        for number, (kind, items) in enumerate(changes):
            expanded = [
                self._initial_entries[number][1][item] if isinstance(item, int) else item
                for item in items
            ]
            entries.append((kind, expanded))
        return entries

    def _compute_digest(self, entries: Sequence[Entry]) -> str:
        layout = [
            value.shape if type(value) is np.ndarray else (type(value).__name__, len(items))
            for value, (_, items) in zip(self._initial_objects, self._initial_entries, strict=True)
        ]
        return compute_digest(repr([layout, entries]))


class _UnsupportedValueError(Exception):
    """A value is not plain data, or exceeds a limit."""


class _GraphEncoder:
    """Encodes `objects`, and appends the objects that they reference."""

    def __init__(self, objects: Iterable[object], accepts_new_instances: bool) -> None:
        self.objects = list(objects)
        self._accepts_new_instances = accepts_new_instances
        self._numbers = {id(value): number for number, value in enumerate(self.objects)}
        self._buffer_ids = {_get_buffer_id(value) for value in self.objects}
        self._value_count = self._array_bytes = 0

    def encode_objects(self) -> list[Entry]:
        """Return the entry of every object, including those that are appended meanwhile."""
        entries = []
        for value in self.objects:
            if type(value) is np.ndarray:
                kind, nodes = "array", [self._encode_array("array", value)]
            else:
                kind, items = _list_items(value)
                nodes = list(map(self._encode_node, items))
            entries.append((kind, list(map(json.dumps, nodes))))
        return entries

    def _encode_node(self, value: Any) -> Node:
        self._value_count += 1
        if self._value_count > MAX_VALUE_COUNT:
            raise _UnsupportedValueError
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) is tuple:
            return ["tuple", *map(self._encode_node, value)]
        if isinstance(value, np.generic):
            return self._encode_array("scalar", value)
        if id(value) not in self._numbers:
            if not self._accepts_new_instances:
                self._check_can_be_created(value)
            self._numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        return ["reference", self._numbers[id(value)]]

    def _check_can_be_created(self, value: object) -> None:
        if type(value) is np.ndarray:
            if _get_buffer_id(value) in self._buffer_ids:  # a copy would not share the memory
                raise _UnsupportedValueError
            self._buffer_ids.add(_get_buffer_id(value))
        elif type(value) not in CONTAINER_TYPES.values() and not _is_generator(value):
            raise _UnsupportedValueError

    def _encode_array(self, kind: str, array: np.ndarray | np.generic) -> Node:
        self._array_bytes += array.nbytes
        if array.dtype.kind not in "biufcU" or self._array_bytes > MAX_ARRAY_BYTES:
            raise _UnsupportedValueError
        return [kind, array.dtype.str, array.shape, b64encode(array.tobytes()).decode()]


def _list_items(value: Any) -> tuple[str, Iterable[object]]:
    """Return the kind of the entry of `value`, and its content."""
    if isinstance(value, CONSTANT_TYPES):
        return "constant", [value.name] if isinstance(value, Enum) else []
    if _is_generator(value):
        return type(value).__name__, _get_generator_state(value)
    if isinstance(value, dict):
        return "dict", value.items()
    if isinstance(value, deque):
        return "deque", [value.maxlen, *value]
    if isinstance(value, list):
        return "list", value
    if isinstance(value, set):
        return "set", sorted(value, key=repr)
    has_slots = any(vars(cls).get("__slots__") for cls in type(value).__mro__)
    if has_slots or type(value).__new__ is not object.__new__ or not hasattr(value, "__dict__"):
        raise _UnsupportedValueError  # its state is not in its `__dict__`
    return "instance", [item for item in vars(value).items() if item[0] != CACHE_ATTRIBUTE]


def _get_buffer_id(value: object) -> int:
    return id(value.base if isinstance(value, np.ndarray) and value.base is not None else value)


def _is_generator(value: object) -> bool:
    return type(value) in (np.random.Generator, np.random.RandomState, random.Random)


def _get_generator_state(generator: Any) -> tuple[str | None, str]:
    """Return the name of the generator's bit generator, and its state as JSON."""
    if isinstance(generator, random.Random):
        return None, json.dumps(generator.getstate())
    if isinstance(generator, np.random.Generator):
        state = generator.bit_generator.state
    else:
        state = generator.get_state(legacy=False)
    if state["bit_generator"] not in BIT_GENERATOR_NAMES:
        raise _UnsupportedValueError
    return state["bit_generator"], json.dumps(state, default=np.ndarray.tolist)


def _decode_node(node: Node, objects: Sequence[object]) -> Any:
    if not isinstance(node, list):
        return node
    kind, *fields = node
    if kind == "reference":
        return objects[fields[0]]
    if kind == "tuple":
        return tuple(_decode_node(field, objects) for field in fields)
    dtype, shape, data = fields
    array = np.frombuffer(b64decode(data), dtype).reshape(shape)
    return array[()] if kind == "scalar" else array


def _create_object(kind: str, nodes: Sequence[Node]) -> object:
    """Return an object into which `_load_items` can load the entry."""
    if kind == "array":
        return np.empty_like(_decode_node(nodes[0], ()))
    if kind == "deque":
        return deque(maxlen=nodes[0])
    if kind in CONTAINER_TYPES:
        return CONTAINER_TYPES[kind]()
    if kind == "Random":
        return random.Random()
    bit_generator = {name: getattr(np.random, name) for name in BIT_GENERATOR_NAMES}[nodes[0]]()
    return (np.random.Generator if kind == "Generator" else np.random.RandomState)(bit_generator)


def _load_items(destination: Any, kind: str, items: Sequence[Any]) -> None:
    if kind == "array":
        if destination.flags.writeable:
            destination[...] = items[0]
    elif kind == "Random":
        version, words, gauss_next = json.loads(items[1])
        destination.setstate((version, tuple(words), gauss_next))
    elif kind == "Generator":
        destination.bit_generator.state = json.loads(items[1])
    elif kind == "RandomState":
        destination.set_state(json.loads(items[1]))
    elif kind in ("dict", "instance"):
        mapping = destination if kind == "dict" else vars(destination)
        mapping.clear()
        for key, value in items:
            mapping[key] = value
    elif kind != "constant":
        destination.clear()
        add_items = destination.update if kind == "set" else destination.extend
        add_items(items[1:] if kind == "deque" else items)
