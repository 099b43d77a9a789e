"""The built distribution."""

import subprocess
import sys
import zipfile

from tests.helpers import REPOSITORY_ROOT

CHECK_INSTALLED_PACKAGE = """
from pathlib import Path

import dqn.cli, dqn.config.catalog

assert dqn.config.catalog.CONFIG_DIRECTORY == Path("dqn/configs").resolve()
assert callable(dqn.train)
assert dqn.cli.main(["train", "agent=q_learning", "--help"]) == 0
"""


def test_wheel_includes_data_files_and_runs_outside_repository(tmp_path):
    command = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "-o",
        tmp_path,
        REPOSITORY_ROOT,
    ]
    subprocess.run(command, check=True, capture_output=True)
    (wheel_path,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel_path) as wheel:
        file_names = {name for name in wheel.namelist() if "dist-info" not in name}
        wheel.extractall(tmp_path)
    assert {name.split("/")[0] for name in file_names} == {"dqn", "tabular"}
    assert {"dqn/__init__.pyi", "dqn/py.typed"} <= file_names
    subprocess.run([sys.executable, "-c", CHECK_INSTALLED_PACKAGE], check=True, cwd=tmp_path)
