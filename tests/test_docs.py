"""The manual's commands, examples, links and API reference match the code."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest

from dqn.cli.overrides import parse_sweep_overrides
from dqn.config.merge import nest_keys
from dqn.config.resolve import resolve_config
from dqn.core.validation import build_settings
from dqn.sweeps.settings import SweepSettings
from tests.helpers import REPOSITORY_ROOT

PAGES = [*sorted(REPOSITORY_ROOT.glob("*.md")), *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]


def find_in_pages(pattern, flags=re.MULTILINE):
    """Return the distinct matches of `pattern` in all pages, with continued lines joined."""
    texts = (page.read_text(encoding="utf-8").replace("\\\n", "") for page in PAGES)
    return sorted({match for text in texts for match in re.findall(pattern, text, flags)})


def list_heading_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_train_commands_resolve():
    Path("my_maze.txt").write_text("SG")
    commands = find_in_pages(r"^(?:dqn train|python scripts/train.py) (.*)")
    assert len(commands) > 15
    for command in commands:
        if re.search(r"\w:[A-Z]|resume=|config=", command):  # needs a user-provided file
            continue
        arguments = [word for word in shlex.split(command, comments=True) if word != "-m"]
        fixed_values, grid = parse_sweep_overrides(arguments)
        raw_config = nest_keys(
            fixed_values | {key: list(values)[-1] for key, values in grid.items()}
        )
        build_settings(SweepSettings, raw_config.pop("sweep", {}))
        resolve_config(raw_config)


def test_python_examples_run():
    examples = find_in_pages(r"```python\n(.*?)```", re.DOTALL)
    assert len(examples) >= 2
    for example in examples:
        exec(example, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_point_to_existing_files_and_headings(page):
    for link in re.findall(r"\]\((?!https:)([^)]+)", page.read_text(encoding="utf-8")):
        relative_path, _, anchor = link.partition("#")
        target = page.parent / relative_path if relative_path else page
        assert target.exists(), link
        assert not anchor or anchor in list_heading_anchors(target), link


def test_api_reference_is_up_to_date():
    generator = runpy.run_path(str(REPOSITORY_ROOT / "scripts" / "generate_api_reference.py"))
    expected = generator["render_api_reference"]()
    assert generator["OUTPUT_PATH"].read_text(encoding="utf-8") == expected


def test_regression_index_names_existing_tests():
    test_files = REPOSITORY_ROOT.glob("tests/**/test_*.py")
    source = "".join(path.read_text(encoding="utf-8") for path in test_files)
    names = find_in_pages(r"`(test_\w+)`")
    assert len(names) > 40
    assert [name for name in names if f"def {name}(" not in source] == []


def test_dependencies_exclude_minatar_and_old_tensorboard():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"]
    [tensorboard] = [text for text in requirements if text.startswith("tensorboard")]
    min_version = tensorboard.partition(">=")[2]
    assert tuple(map(int, min_version.split("."))) >= (2, 21)
    assert not [text for text in requirements if "minatar" in text.lower()]
