"""Opening a saved run imports no module and executes no code that its files name."""

import json
from pathlib import Path

import pytest
import safetensors.numpy

import dqn
from tests.helpers import edit_checkpoint, interrupt_training


@pytest.fixture(autouse=True)
def assert_no_code_is_executed():
    """Write untrusted.py, and fail the test if it or a command creates the file `executed`."""
    Path("untrusted.py").write_text("open('executed', 'w').close()\nclass Untrusted: pass\n")
    yield
    assert not Path("executed").exists()


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("agent", "algorithm", "untrusted:Untrusted"),
        ("agent", "name", "untrusted:Untrusted"),
        ("agent", "exploration", "untrusted:Untrusted"),
        ("env", "id", "untrusted:Untrusted-v0"),
    ],
)
def test_module_in_saved_config_is_not_imported(train, section, key, value):
    with interrupt_training(at_step=10):
        train("q_learning", "taxi", run_dir="a", total_steps=1000)
    with safetensors.safe_open("a/agent.safetensors", "numpy") as file:
        metadata = json.loads(file.metadata()["dqn"])
    metadata["config"][section][key] = value
    safetensors.numpy.save_file({}, "a/agent.safetensors", {"dqn": json.dumps(metadata)})
    edit_checkpoint("a", "about.json", lambda saved_metadata: saved_metadata.update(metadata))
    Path("a/config.yaml").write_text(json.dumps(metadata["config"]))
    for open_run in (
        lambda: dqn.evaluate("a"),
        lambda: dqn.train(resume="a"),
        lambda: dqn.train(config="a/config.yaml"),
    ):
        with pytest.raises(dqn.UsageError, match="allow=untrusted"):
            open_run()
    for file_name in ("checkpoint.zip", "agent.safetensors"):
        Path("a", file_name).unlink()
    with pytest.raises(dqn.UsageError, match="allow=untrusted"):
        dqn.train(resume="a")


@pytest.mark.parametrize(
    "node",
    [
        {"kind": "tuple", "class": "untrusted:Untrusted", "items": []},
        {"kind": "tuple", "class": "os:system", "items": ["touch executed"]},
        {"kind": "object", "class": "untrusted:Untrusted", "attributes": {}},
        {"kind": "object", "class": "subprocess:Popen", "attributes": {}},
        {"kind": "object", "class": "numpy:poly1d", "attributes": {}},
        {"kind": "array", "number": -1, "dtype": "O", "shape": [1], "base64": "AAAAAAAAAAA="},
    ],
)
def test_checkpoint_cannot_construct_library_object(train, node):
    def insert_node(root):
        root["state"]["agent"]["state"]["exploration_strategy"] = node

    with interrupt_training(at_step=10):
        train("q_learning", "taxi", run_dir="a", total_steps=1000)
    edit_checkpoint("a", "state.json", insert_node)
    with pytest.raises(dqn.UsageError, match=r"cannot construct|holds Python objects"):
        dqn.train(resume="a")


def test_saved_config_is_neither_executed_nor_interpolated(train, monkeypatch):
    monkeypatch.setenv("SECRET", "7")
    config_path = train("q_learning", "taxi", run_dir="a", total_steps=10).dir / "config.yaml"
    for line, message in [
        ("total_steps: ${oc.env:SECRET}", r"not '\$\{oc.env:SECRET\}'"),
        ("seed: !!python/object/apply:os.system [touch executed]", "Line 1.*python/object"),
    ]:
        config_path.write_text(line)
        with pytest.raises(dqn.UsageError, match=message):
            dqn.train(resume="a")
