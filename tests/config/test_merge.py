"""The `replaces`, `implies` and `requires` rules, on test-only settings."""

import copy
from dataclasses import dataclass

import pytest

from dqn.config.merge import apply_overrides
from dqn.core.fields import declare_setting, list_settings


def double_timeout_if_remote(layer, inherited):
    return {"timeout": 2 * inherited["timeout"]} if layer["remote"] else {}


@dataclass(frozen=True)
class SourceSettings:
    path: str | None = declare_setting(None, "", replaces=("format",))
    format: str = declare_setting("csv", "", replaces=("path",))
    indent: int = declare_setting(0, "", requires={"format": "json"})
    timeout: int = declare_setting(1, "")
    remote: bool = declare_setting(False, "", implies=double_timeout_if_remote)


def merge_sections(*sections):
    layers = [{"source": section} for section in sections]
    return apply_overrides(*layers, settings=list_settings(SourceSettings, "source."))["source"]


@pytest.mark.parametrize(
    ("inherited", "overrides", "expected"),
    [
        ({"format": "xml", "timeout": 3}, {"path": "a"}, {"path": "a", "timeout": 3}),
        ({"path": "a"}, {"format": "xml"}, {"format": "xml"}),
        ({"format": "xml"}, {"path": None}, {"format": "xml", "path": None}),
        ({"path": "a"}, {"path": "b", "format": "xml"}, {"path": "b", "format": "xml"}),
    ],
)
def test_replaces_removes_only_inherited_alternative(inherited, overrides, expected):
    assert merge_sections(inherited, overrides) == expected


@pytest.mark.parametrize(
    ("later_sections", "expected_timeout"),
    [
        ([{"remote": True}], 6),
        ([{"remote": False}], 3),
        ([{"remote": True, "timeout": 4}], 4),
        ([{"remote": True}, {"timeout": 4}], 4),
        ([{"remote": True}, {"path": "a"}], 6),
    ],
)
def test_implies_overrides_inherited_but_not_explicit_value(later_sections, expected_timeout):
    assert merge_sections({"timeout": 3}, *later_sections)["timeout"] == expected_timeout


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"format": "json"}, {"format": "json", "indent": 2}),
        ({"timeout": 3}, {"format": "json", "indent": 2, "timeout": 3}),
        ({"format": "xml"}, {"format": "xml"}),
        ({"path": "a"}, {"path": "a"}),
    ],
)
def test_requires_removes_inherited_value_that_becomes_inapplicable(overrides, expected):
    assert merge_sections({"format": "json", "indent": 2}, overrides) == expected


def test_requires_keeps_explicit_value():
    values = merge_sections({"format": "json"}, {"format": "xml", "indent": 2})
    assert values == {"format": "xml", "indent": 2}


def test_rules_apply_only_in_their_section_and_do_not_modify_layers():
    layers = [{"source": {"format": "xml"}, "other": {"format": "xml"}}]
    layers.append({"source": {"path": "a"}, "other": {"path": "a"}})
    original_layers = copy.deepcopy(layers)
    merged = apply_overrides(*layers, settings=list_settings(SourceSettings, "source."))
    assert merged == {"source": {"path": "a"}, "other": {"format": "xml", "path": "a"}}
    assert layers == original_layers
