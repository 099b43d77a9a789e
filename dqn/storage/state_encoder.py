"""Encoding live objects as the JSON nodes of a checkpoint. docs/runs.md specifies the nodes."""

import io
import logging
import os
import random
import sys
import warnings
from collections import deque
from collections.abc import Iterable
from enum import Enum
from types import ModuleType
from typing import Any
from zipfile import ZipFile

import numpy as np
from gymnasium import Space

from dqn.core.registry import is_builtin_class
from dqn.storage.array_codec import is_tensor, write_array
from dqn.storage.user_state import (
    find_stateful_base,
    get_saved_class_name,
    has_state_dict,
    is_user_class,
    list_user_attributes,
)

type Node = Any  # None, a bool, a number, a string, or a dict with a "kind"

COLLECTION_TYPES: dict[str, type[Iterable[object]]] = {
    "list": list,
    "tuple": tuple,
    "deque": deque,
    "set": set,
    "frozenset": frozenset,
}
_STATELESS_TYPES = (
    os.PathLike,
    io.IOBase,
    logging.Logger,
    ModuleType,
    Space,
    np.dtype,
    np.random.SeedSequence,
    range,
    slice,
)


class StateEncoder:
    """Encodes an object graph, and writes its large arrays to `archive`.

    Each array, generator and object gets a unique `number`, which preserves shared references.
    """

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._location = ""  # "Class.attribute", for warnings
        # Maps id(value) to (value, node for repeated references). Holding value prevents id reuse.
        self._references: dict[int, tuple[object, Node]] = {}

    def encode(self, value: object) -> Node:
        """Return the node of `value`."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._references:
            return self._references[id(value)][1]
        if isinstance(value, Enum):
            return {"kind": "enum", "class": get_saved_class_name(type(value)), "name": value.name}
        if type(value) is bytes:
            return {"kind": "bytes", "hex": value.hex()}
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return {"kind": "scalar", "dtype": value.dtype.str, "value": value.item()}
        if isinstance(value, dict):
            items = [[self.encode(key), self.encode(item)] for key, item in value.items()]
            return {"kind": "dict", "items": items}
        for kind, collection_type in COLLECTION_TYPES.items():
            if isinstance(value, collection_type):
                return self._encode_collection(value, kind)
        return self._encode_numbered_value(value)

    def _encode_collection(self, collection: Iterable[object], kind: str) -> Node:
        node = {"kind": kind, "items": [self.encode(item) for item in collection]}
        if hasattr(collection, "_fields"):  # a named tuple
            node["class"] = get_saved_class_name(type(collection))
        return node

    def _encode_numbered_value(self, value: object) -> Node:
        number = len(self._references)
        self._references[id(value)] = (value, {"kind": "same", "number": number})
        if node := self._encode_array(value):
            node["number"] = number
            self._references[id(value)] = (value, node)
            return node
        node = self._encode_generator(value) or self._encode_object(value)
        if node is None:
            node = {"kind": "other", "class": type(value).__name__}
            if _may_hold_state(value):
                warnings.warn(
                    f"A checkpoint cannot save {self._location}, of type `{type(value).__name__}`, "
                    "so a resumed run initializes it again. If that is correct, list it in "
                    "`rebuilt`.",
                    stacklevel=1,
                )
        return node | {"number": number}

    def _encode_array(self, value: object) -> Node | None:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return {"kind": "array", **write_array(self._archive, value)}
        if is_tensor(value):
            entry = write_array(self._archive, value)
            return {"kind": "tensor", "type": str(value.dtype), "on_host": value.is_cpu, **entry}
        return None

    def _encode_generator(self, value: object) -> Node | None:
        torch = sys.modules.get("torch")
        state: object
        if isinstance(value, np.random.Generator):
            state = value.bit_generator.state
        elif isinstance(value, np.random.RandomState):
            state = value.get_state()
        elif type(value) is random.Random:
            state = value.getstate()
        elif torch is not None and isinstance(value, torch.Generator):
            state = [value.device.type, value.get_state()]
        else:
            return None
        return {"kind": "generator", "state": self.encode(state)}

    def _encode_object(self, value: Any) -> Node | None:
        node: dict[str, object] = {}
        if has_state_dict(value):
            node["state_dict"] = self.encode(value.state_dict())
        if stateful_base := find_stateful_base(type(value)):
            state = stateful_base.get_state(value)
            node["state"] = {key: self.encode(item) for key, item in state.items()}
        if is_user_class(type(value)):
            attributes = {}
            for name in list_user_attributes(value):
                self._location = f"{type(value).__name__}.{name}"
                attributes[name] = self.encode(getattr(value, name))
            node["attributes"] = attributes
        if not node:
            return None
        if not is_builtin_class(type(value)):  # built-in class names are not part of the format
            node["class"] = get_saved_class_name(type(value))
        return {"kind": "object", **node}


def _may_hold_state(value: object) -> bool:
    """Return whether an object that cannot be saved could have been changed by training."""
    is_known = is_builtin_class(type(value)) or type(value).__module__.partition(".")[0] == "torch"
    return not (is_known or callable(value) or isinstance(value, _STATELESS_TYPES))
