"""Write docs/api.md from the docstrings and the settings declarations."""

import inspect
import json
import re
from collections.abc import Callable
from pathlib import Path

import dqn
from dqn import worlds
from dqn.config.schema import RunSettings
from dqn.core.agent import AgentContext, Distributions
from dqn.core.fields import list_settings
from dqn.core.step import Step
from dqn.deep.heads.base import Target
from dqn.deep.settings import DQNSettings, NetworkSettings, PQNSettings
from dqn.envs.settings import AtariSettings, GridSettings, GymSettings
from dqn.evaluation.evaluator import Evaluation
from dqn.sweeps.api import SweepResult
from dqn.sweeps.settings import SweepSettings
from dqn.training.hooks.callback import LogStep
from tabular.settings import TDSettings, ValueIterationSettings

OUTPUT_PATH = Path(__file__).parent.parent / "docs" / "api.md"
HEADER = """# API reference

<!-- Written by scripts/generate_api_reference.py. Edit the docstrings, not this file. -->"""
SETTINGS_INTRODUCTION = """## Settings

These are the class defaults. The agents and presets in `configs/` override many of them, and
`dqn train agent=NAME env=NAME --help` shows the values that a run would use."""

# Users receive instances of these, and never import them.
VALUE_CLASSES = (Evaluation, SweepResult, LogStep, AgentContext, Step, Target, Distributions)
SETTINGS_SECTIONS = (
    ("Run", RunSettings, ""),
    ("All learning agents", dqn.LearningSettings, "agent."),
    ("Tables", TDSettings, "agent."),
    ("Value iteration", ValueIterationSettings, "agent."),
    ("DQN and PQN", NetworkSettings, "agent."),
    ("DQN", DQNSettings, "agent."),
    ("PQN", PQNSettings, "agent."),
    ("Gymnasium environments", GymSettings, "env."),
    ("Atari", AtariSettings, "env."),
    ("Grid worlds", GridSettings, "env."),
    ("Sweeps", SweepSettings, "sweep."),
)


def render_api_reference() -> str:
    """Return the content of docs/api.md."""
    public_objects = [getattr(dqn, name) for name in dir(dqn)]
    blocks = [HEADER, "## Functions"]
    for function in filter(inspect.isfunction, public_objects):
        blocks += [f"### `dqn.{_render_signature(function)}`", _render_docstring(function)]
    blocks.append("## Classes")
    for cls in filter(inspect.isclass, public_objects):
        blocks += _render_class(cls, f"dqn.{cls.__name__}")
    blocks.append("## Results and arguments")
    for cls in VALUE_CLASSES:
        blocks += _render_class(cls, cls.__name__)
    blocks += ["## Modules", "### `dqn.worlds`", _render_docstring(worlds)]
    blocks.append(SETTINGS_INTRODUCTION)
    for title, settings_class, prefix in SETTINGS_SECTIONS:
        blocks += [f"### {title}", _render_settings(settings_class, prefix)]
    return "\n\n".join(blocks) + "\n"


def _render_class(cls: type, name: str) -> list[str]:
    """Return the blocks for a class and for the methods that it introduces."""
    blocks = [f"### `{name}`", _render_docstring(cls)]
    for member_name, member in vars(cls).items():
        is_inherited = any(hasattr(base, member_name) for base in cls.__bases__)
        if member_name.startswith("_") or is_inherited:
            continue
        if inspect.isfunction(member):
            blocks += [
                f"#### `{cls.__name__}.{_render_signature(member)}`",
                _render_docstring(member),
            ]
        elif isinstance(member, property):
            blocks += [f"#### `{cls.__name__}.{member_name}`", _render_docstring(member)]
    return blocks


def _render_signature(function: Callable[..., object]) -> str:
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{function.__name__}{inspect.Signature(parameters)}"


def _render_docstring(definition: object) -> str:
    """Return a Google-style docstring as Markdown, with each section as a list."""
    docstring = inspect.cleandoc(definition.__doc__ or "")
    if not docstring:
        raise ValueError(f"{definition} is public and has no docstring.")
    docstring = re.sub(r"(?m)^(Args|Attributes|Returns|Raises):\n", r"\1:\n\n", docstring)
    docstring = re.sub(r"(?m)^ {4}([\w*]+): ", r"- `\1`: ", docstring)
    return re.sub(r"(?m)^ {4,}", "  ", docstring)


def _render_settings(settings_class: type, prefix: str) -> str:
    """Return a table of the settings that `settings_class` declares itself."""
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, setting in list_settings(settings_class, prefix).items():
        if setting.name in inspect.get_annotations(setting.settings_class):
            default = json.dumps(setting.default, separators=(",", ":")).strip('"')
            rows.append(f"| `{key}` | `{default}` | {setting.spec.doc} |")
    return "\n".join(rows)


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_api_reference(), encoding="utf-8")
