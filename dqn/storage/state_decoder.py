"""Loading a checkpoint's nodes into newly constructed objects.

Decoding imports no module and calls no constructor that the file names.
"""

import copy
import random
import sys
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import is_dataclass
from enum import Enum
from typing import Any
from zipfile import ZipFile

import numpy as np

from dqn.core.state import Stateful
from dqn.storage.array_codec import compute_read_bytes, is_tensor, parse_dtype, read_array_into
from dqn.storage.state_encoder import COLLECTION_TYPES, Node
from dqn.storage.user_state import (
    create_unrestorable_error,
    find_saved_class,
    find_stateful_base,
    get_saved_class_name,
    has_state_dict,
    is_user_class,
    list_excluded_attributes,
)
from dqn.utils.memory import MAX_UNCHECKED_BYTES, require_memory


class StateDecoder:
    """Decodes the nodes of `archive`. New tensors that were saved from a GPU go to `device`."""

    def __init__(self, archive: ZipFile, device: object) -> None:
        self._archive = archive
        self._device = device
        self._objects_by_number: dict[int, Any] = {}
        self._overwritten_array_ids: set[int] = set()
        self._unchecked_bytes = 0  # allocated since the free memory was last queried

    def decode(self, node: Node, current: object = None, location: str = "") -> Any:
        """Return the saved value, which is `current` itself if it could be loaded in place.

        Loading in place keeps views and shared references intact. `location` is "Class.attribute",
        for error messages.
        """
        if not isinstance(node, dict):
            return node
        kind = node["kind"]
        if kind in ("array", "tensor", "same") and node["number"] in self._objects_by_number:
            return self._objects_by_number[node["number"]]
        if kind in ("array", "tensor"):
            array = current if self._can_overwrite(current, node) else self._allocate_array(node)
            self._load_array(node, array)
            return array
        if kind == "bytes":
            return bytes.fromhex(node["hex"])
        if kind == "scalar":
            return _decode_scalar(node)
        if kind == "dict":
            return self._decode_dict(node, current, location)
        if kind in COLLECTION_TYPES:
            return self._decode_collection(node, current, location)
        if kind == "enum":
            enum_class = find_saved_class(node["class"], Enum, type(current), location)
            return enum_class.__members__[node["name"]]
        return self._decode_object(node, current, location)

    def restore(self, node: Node, destination: object, location: str) -> None:
        """Load `node` into `destination` in place, or raise `ValueError` if they do not match."""
        if isinstance(destination, np.ndarray) or is_tensor(destination):
            self._load_array(node, destination)
        elif isinstance(destination, list | tuple):
            for item_node, item in zip(node["items"], destination, strict=True):
                self.restore(item_node, item, location)
        elif self.decode(node, destination, location) is not destination:
            raise ValueError(
                f"the saved {location} does not match the type {type(destination).__name__}"
            )

    def _can_overwrite(self, array: Any, node: Node) -> bool:
        if node["kind"] == "tensor":
            has_saved_dtype = is_tensor(array) and str(array.dtype) == node["type"]
        else:
            is_writeable = isinstance(array, np.ndarray) and array.flags.writeable
            has_saved_dtype = is_writeable and array.dtype == parse_dtype(node)
        return (
            has_saved_dtype
            and list(array.shape) == node["shape"]
            and id(array) not in self._overwritten_array_ids
        )

    def _allocate_array(self, node: Node) -> Any:
        dtype, shape = parse_dtype(node), node["shape"]
        # Zeros compress without limit, so only the free memory bounds a valid array.
        self._unchecked_bytes += compute_read_bytes(node)
        if self._unchecked_bytes > MAX_UNCHECKED_BYTES:
            require_memory(self._unchecked_bytes, "An array of the checkpoint")
            self._unchecked_bytes = 0
        if node["kind"] == "array":
            return np.empty(shape, dtype)
        torch = sys.modules["torch"]
        torch_dtype = getattr(torch, node["type"].removeprefix("torch."))
        device = "cpu" if node["on_host"] else self._device
        return torch.empty(shape, dtype=torch_dtype, device=device)

    def _load_array(self, node: Node, array: Any) -> None:
        read_array_into(self._archive, node, array)
        self._objects_by_number[node["number"]] = array
        self._overwritten_array_ids.add(id(array))

    def _decode_dict(self, node: Node, current: object, location: str) -> dict[Any, Any]:
        mapping = current if isinstance(current, dict) else {}
        items = {}
        for key_node, item_node in node["items"]:
            key = self.decode(key_node, None, location)
            current_item = mapping[key] if isinstance(mapping, defaultdict) else mapping.get(key)
            items[key] = self.decode(item_node, current_item, location)
        mapping.clear()
        for key, item in items.items():  # `update` would add to a Counter
            mapping[key] = item
        return mapping

    def _decode_collection(self, node: Node, current: Any, location: str) -> object:
        collection_type: Any = COLLECTION_TYPES[node["kind"]]
        item_nodes = node["items"]
        has_saved_type = isinstance(current, collection_type)
        has_saved_length = has_saved_type and len(current) == len(item_nodes)
        current_items = current if has_saved_length else [None] * len(item_nodes)
        items = [
            self.decode(item_node, current_item, location)
            for item_node, current_item in zip(item_nodes, current_items, strict=True)
        ]
        if "class" in node:
            named_tuple_class = find_saved_class(node["class"], tuple, type(current), location)
            new_fields = named_tuple_class._fields[len(items) :]  # added since the file was saved
            items += [named_tuple_class._field_defaults[name] for name in new_fields]
            return tuple.__new__(named_tuple_class, items)
        if not has_saved_type or collection_type in (tuple, frozenset):
            return collection_type(items)
        current.clear()  # in place, which preserves a deque's maxlen
        if collection_type is set:
            current.update(items)
        else:
            current.extend(items)
        return current

    def _decode_object(self, node: Node, current: object, location: str) -> object:
        """Decode a node of kind "object", "generator", "other" or "same" (a forward reference)."""
        is_object = node["kind"] == "object"
        if is_object and _needs_new_instance(node, current):
            data_class = find_saved_class(node["class"], object, type(None), location)
            current = object.__new__(data_class)
        elif current is None:
            raise create_unrestorable_error(node.get("class", node["kind"]), location)
        elif is_object and is_dataclass(current) and "__setattr__" in vars(type(current)):
            current = copy.copy(current)  # a frozen dataclass may be shared
        self._objects_by_number[node["number"]] = current
        if is_object:
            self._load_object(node, current, location)
        elif node["kind"] == "generator":
            _set_generator_state(current, self.decode(node["state"]))
        return current

    def _load_object(self, node: Node, destination: Any, location: str) -> None:
        destination_class = type(destination)
        if "state_dict" in node:
            destination.load_state_dict(
                self.decode(node["state_dict"], destination.state_dict(), location)
            )
        if stateful_base := find_stateful_base(destination_class):
            stateful_base.set_state(
                destination, StateReader(self, node["state"], destination_class.__name__)
            )
        if not is_user_class(destination_class):
            return
        excluded_names = list_excluded_attributes(destination_class)
        set_attribute = object.__setattr__ if is_dataclass(destination) else setattr
        for name, attribute_node in node.get("attributes", {}).items():
            if name in excluded_names or name.startswith("__"):
                continue
            current = getattr(destination, name, None)
            value = self.decode(attribute_node, current, f"{destination_class.__name__}.{name}")
            if value is not current or not hasattr(destination, name):
                set_attribute(destination, name, value)


class StateReader:
    """The `SavedState` of one object. It decodes each value when `set_state` asks for it."""

    def __init__(self, decoder: StateDecoder, nodes: Mapping[str, Node], class_name: str) -> None:
        self._decoder = decoder
        self._nodes = nodes
        self._class_name = class_name

    def __getitem__(self, key: str) -> Any:
        return self._decoder.decode(self._nodes[key], None, f"{self._class_name}.{key}")

    def restore(self, key: str, destination: object) -> None:
        self._decoder.restore(self._nodes[key], destination, f"{self._class_name}.{key}")


def _decode_scalar(node: Node) -> np.generic:
    dtype = parse_dtype(node)
    if dtype.kind not in "biuf":  # `np.void` and `np.bytes_` would allocate `value` bytes
        raise ValueError(f"a scalar has the non-numeric dtype {dtype}")
    return dtype.type(node["value"])


def _needs_new_instance(node: Node, current: object) -> bool:
    """Return whether `node` is a data object that training created, such as a stored transition."""
    if "class" not in node or "state_dict" in node:
        return False
    if isinstance(current, Stateful) or has_state_dict(current):  # its class may have been renamed
        return False
    return get_saved_class_name(type(current)) != node["class"]


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        saved_device_type, torch_state = state
        if generator.device.type == saved_device_type:
            generator.set_state(torch_state)
        else:  # torch's algorithm depends on the device, so the state can only serve as a seed
            generator.manual_seed(zlib.crc32(torch_state.numpy()))
