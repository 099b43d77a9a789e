"""Round trips of arrays, containers and objects through the checkpoint's encoder and decoder."""

import enum
import io
import json
import tracemalloc
import zipfile
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dqn.storage.state_decoder import StateDecoder
from dqn.storage.state_encoder import StateEncoder

pytestmark = pytest.mark.filterwarnings("error:A checkpoint")
Phase = enum.Enum("Phase", "EARLY LATE")


class UserObject:
    def __init__(self, **attributes):
        vars(self).update(attributes)


@dataclass(frozen=True, slots=True)
class Record:
    step: int
    phase: Phase


def encode_and_decode(source, target):
    """Save `source`, and return the result of loading it into `target`."""
    with zipfile.ZipFile(io.BytesIO(), "w") as archive:
        node = json.loads(json.dumps(StateEncoder(archive).encode(source)))
        return StateDecoder(archive, "cpu").decode(node, target)


@pytest.mark.parametrize("seed", range(40))
def test_array_of_any_dtype_shape_and_order_round_trips(seed, monkeypatch):
    monkeypatch.setattr("dqn.storage.array_codec.CHUNK_BYTES", 200)
    rng = np.random.default_rng(seed)
    dtype = ["u1", "?", "f2", ">i4", "f8", [("a", "i8"), ("b", "f8")]][seed % 6]
    min_size = 0 if seed % 5 == 0 else 4
    shape = rng.integers(min_size, 20, rng.integers(4))
    array = np.array(rng.integers(9, size=shape)).astype(dtype).T
    target = np.zeros_like(array)
    assert encode_and_decode(array, target) is target
    for result in (target, encode_and_decode(array, None)):
        assert (result.shape, result.dtype) == (array.shape, array.dtype)
        assert np.array_equal(result, array)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool])
def test_tensor_is_loaded_in_place_in_memory_format_of_target(dtype):
    tensor = torch.arange(3000).view(5, 6, 10, 10).remainder(7).to(dtype)
    target = torch.zeros_like(tensor, memory_format=torch.channels_last)
    assert encode_and_decode(tensor, target) is target
    assert torch.equal(target, tensor)
    assert torch.equal(encode_and_decode(tensor, None), tensor)


def test_containers_preserve_types_and_shared_references():
    shared = np.arange(3)
    zeros = np.zeros(3, np.int64)
    data = {(1, "a"): {2.5, None}, b"key": [np.float32(0.1), 2**80, -np.inf], 3: (Phase.LATE,)}
    source = UserObject(data=data, first=shared, alias=shared, other=shared + 1)
    target = UserObject(data={3: (Phase.EARLY,), 4: 0}, first=zeros, alias=None, other=zeros)
    encode_and_decode(source, target)
    assert target.data == data
    assert type(target.data[b"key"][0]) is np.float32
    assert target.first is target.alias
    assert (target.first.tolist(), target.other.tolist()) == ([0, 1, 2], [1, 2, 3])


def test_large_array_is_streamed_without_copy():
    frames = np.random.default_rng(0).integers(256, size=(10_000, 7056), dtype=np.uint8)
    target = np.zeros_like(frames)
    tracemalloc.start()
    with zipfile.ZipFile("a.zip", "w") as archive:
        node = StateEncoder(archive).encode(torch.from_numpy(frames))
        StateDecoder(archive, "cpu").decode(node, torch.from_numpy(target))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < frames.nbytes / 4
    assert np.array_equal(target, frames)


def test_objects_created_during_training_are_restored_with_references():
    first_node = UserObject(previous=None)
    constant = Record(0, Phase.EARLY)
    source = UserObject(
        records=deque([Record(1, Phase.LATE), Record(2, Phase.EARLY)]),
        latest=Record(3, Phase.LATE),
        nodes=[first_node, UserObject(previous=first_node)],
        counts=SimpleNamespace(visited=frozenset([1])),
    )
    target = UserObject(
        records=deque(maxlen=2), latest=constant, nodes=[], counts=SimpleNamespace()
    )
    encode_and_decode(source, target)
    assert target.records == source.records
    assert target.latest == source.latest
    assert target.counts == source.counts
    assert target.nodes[1].previous is target.nodes[0]
    assert (constant.step, target.records.maxlen) == (0, 2)


def test_view_stays_valid_if_load_state_dict_rebinds_its_base_array():
    class Table(UserObject):
        def state_dict(self):
            return {"table": self.table}

        def load_state_dict(self, state):
            self.table = state["table"]

    source, target = (Table(table=table, row=table[0]) for table in (np.eye(2), np.zeros((2, 2))))
    encode_and_decode(source, target)
    target.row += 1
    assert target.table.tolist() == [[2, 1], [0, 1]]
