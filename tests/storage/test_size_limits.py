"""A small file cannot exhaust the memory, and a valid checkpoint is not refused for its size."""

import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import zstandard

import dqn
from dqn.storage import bounded_json
from dqn.storage.array_codec import read_array_into
from dqn.storage.checkpoint import read_checkpoint_metadata
from dqn.storage.policy_file import write_policy
from dqn.storage.state_decoder import StateDecoder
from tabular.td import TDAgent
from tests.helpers import FINAL_LOG_ONLY

CHECKPOINT_PATH = Path("a/checkpoint.zip")
SHORT_RUN = {"run_dir": "a", "total_steps": 8, "num_envs": 8, "eval__episodes": 1, **FINAL_LOG_ONLY}


def resume_run():
    return dqn.train(resume="a", total_steps=16, progress=False)


def replace_member(name, content, compression=zipfile.ZIP_DEFLATED, declared_size=None):
    """Set a member of the checkpoint. `declared_size` replaces its size in the zip directory."""
    with zipfile.ZipFile(CHECKPOINT_PATH) as archive:
        members = {other: archive.read(other) for other in archive.namelist() if other != name}
    with zipfile.ZipFile(CHECKPOINT_PATH, "w") as archive:
        for other, data in members.items():
            archive.writestr(other, data)
        archive.writestr(name, content, compression, compresslevel=1)
        archive.getinfo(name).file_size = declared_size or len(content)


@pytest.fixture
def run(train):
    return train("q_learning", "frozenlake", **SHORT_RUN)


@pytest.fixture
def limit_free_memory_to_20_mb(monkeypatch):
    monkeypatch.setattr("dqn.utils.memory.get_free_memory", lambda: 20 * 10**6)


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("name", ["about.json", "state.json", "arrays/0.zst"])
def test_member_that_inflates_to_1_gb_is_refused_unread(name):
    replace_member(name, b" ", declared_size=10**9)
    with pytest.raises(dqn.UsageError, match=f"'{name}' would inflate from 3 to 1,000,000,000"):
        resume_run()


@pytest.mark.usefixtures("run")
def test_member_that_understates_its_size_is_not_inflated():
    replace_member("about.json", bytes(2**24), declared_size=10)
    tracemalloc.start()
    try:
        with pytest.raises(dqn.UsageError, match="Bad CRC-32"):
            read_checkpoint_metadata(CHECKPOINT_PATH, allow=())
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2**23


@pytest.mark.usefixtures("run")
def test_compression_method_with_unbounded_reads_is_refused():
    replace_member("about.json", b"{}", zipfile.ZIP_BZIP2)
    with pytest.raises(dqn.UsageError, match="unsupported compression method 12"):
        resume_run()


@pytest.mark.usefixtures("limit_free_memory_to_20_mb")
def test_json_whose_objects_exceed_the_free_memory_is_not_parsed(run):
    replace_member("state.json", b"[" + b"{}," * 10**5 + b"0]")
    with pytest.raises(dqn.UsageError, match=r"state\.json in .* needs .* of memory"):
        resume_run()
    write_policy(Path("a/agent.safetensors"), run.agent, {"config": [{}] * 10**5})
    with pytest.raises(dqn.UsageError, match=r"metadata of .* needs .* of memory"):
        dqn.load("a")


@pytest.mark.usefixtures("limit_free_memory_to_20_mb")
def test_arrays_count_together_against_the_free_memory():
    byte_count = 12 * 10**6
    node = {"kind": "array", "dtype": "|u1", "shape": [byte_count], "file": "zeros"}
    with zipfile.ZipFile("arrays.zip", "w") as archive:
        archive.writestr("zeros", zstandard.compress(bytes(byte_count), 1))
        decoder = StateDecoder(archive, "cpu")
        assert decoder.decode(node | {"number": 0}).nbytes == byte_count
        with pytest.raises(dqn.UsageError, match="An array of the checkpoint needs"):
            decoder.decode(node | {"number": 1})


def test_data_beyond_the_declared_shape_or_dtype_is_refused():
    with zipfile.ZipFile("arrays.zip", "w") as archive:
        archive.writestr("zeros", zstandard.compress(bytes(1000)))
        entry = {"dtype": "|u1", "shape": [999], "file": "zeros"}
        with pytest.raises(zipfile.BadZipFile, match="too many bytes"):
            read_array_into(archive, entry, np.empty(999, np.uint8))
        with pytest.raises(ValueError, match="non-numeric dtype"):
            StateDecoder(archive, "cpu").decode({"kind": "scalar", "dtype": "|V1", "value": 10**9})


def test_highly_compressible_state_of_a_users_agent_resumes(train, monkeypatch):
    class LoggingAgent(TDAgent):
        log = ""

    def fill_log(log_step):
        log_step.agent.log = "x" * 10**6

    monkeypatch.setattr(bounded_json, "MAX_UNCHECKED_MEMBER_BYTES", 10**5)
    monkeypatch.setattr(bounded_json, "MAX_COMPRESSION_RATIO", 10)
    train(LoggingAgent, "frozenlake", callback=fill_log, **SHORT_RUN)
    assert resume_run().agent.log == "x" * 10**6
