"""Declaring settings as dataclass fields, with their help text, bounds and override rules."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass, replace
from enum import Enum, auto
from typing import Any

type Section = Mapping[str, Any]  # the plain values of one config section, by setting name


class Scope(Enum):
    """What a setting affects, which determines how resuming, sweeps and comparisons treat it."""

    RESULTS = auto()  # what is learned, or what a score means
    LOGGING = auto()  # when and how precisely the metrics are measured
    EXECUTION = auto()  # only the speed, the terminal output or the files that are written


@dataclass(frozen=True)
class SettingSpec:
    """The declaration of one setting. Names in it refer to settings of the same section.

    A value is inherited if it comes from a lower-priority config layer, such as a preset.

    Attributes:
        doc: The help text.
        above: An exclusive lower bound.
        at_least: An inclusive lower bound.
        at_most: An inclusive upper bound.
        builtin_components: If not None, the value is one of these names or a registered name.
        scope: What the setting affects.
        replaces: Mutually exclusive settings. Setting this one resets their inherited values.
        requires: The values that other settings must have for an inherited value of this one to
            be kept. `dqn.config.conditions` says when an explicit value is an error.
        implies: Called with a config layer that contains this setting and with the inherited
            section. It returns values that override the inherited ones.
    """

    doc: str = ""
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    builtin_components: tuple[str, ...] | None = None
    scope: Scope = Scope.RESULTS
    replaces: tuple[str, ...] = ()
    requires: Section = field(default_factory=dict)
    implies: Callable[[Section, Section], Section] | None = None


@dataclass(frozen=True)
class Setting:
    """One field of a settings dataclass."""

    name: str
    settings_class: type
    default: object
    spec: SettingSpec


def declare_setting(default: object, doc: str, **options: Any) -> Any:
    """Return a dataclass field for a setting. `options` are attributes of `SettingSpec`."""
    metadata = {SettingSpec: SettingSpec(doc, **options)}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def list_settings(settings_class: type, prefix: str = "") -> dict[str, Setting]:
    """Return the settings of a dataclass and of its nested sections, by dotted key."""
    return dict(_iterate_settings(settings_class, prefix))


def _iterate_settings(settings_class: type, prefix: str) -> Iterator[tuple[str, Setting]]:
    for dataclass_field in fields(settings_class):
        name = dataclass_field.name
        if isinstance(dataclass_field.type, type) and is_dataclass(dataclass_field.type):
            yield from _iterate_settings(dataclass_field.type, f"{prefix}{name}.")
        else:
            spec = _find_spec(settings_class, name)
            yield prefix + name, Setting(name, settings_class, _get_default(dataclass_field), spec)


def _get_default(dataclass_field: Field[object]) -> object:
    if dataclass_field.default_factory is not MISSING:
        return dataclass_field.default_factory()
    return dataclass_field.default


def _find_spec(settings_class: type, name: str) -> SettingSpec:
    """Return the spec of the field `name`.

    A field that a user's subclass redeclares keeps its inherited spec, except for the validation.
    """
    for base_class in filter(is_dataclass, settings_class.__mro__):
        for dataclass_field in fields(base_class):
            spec = dataclass_field.metadata.get(SettingSpec)
            if dataclass_field.name != name or spec is None:
                continue
            if base_class is settings_class:
                return spec
            return replace(spec, above=None, at_least=None, at_most=None, builtin_components=None)
    return SettingSpec()
