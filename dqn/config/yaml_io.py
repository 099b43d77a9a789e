"""Reading and writing YAML as plain data. Nothing is imported, and `${...}` stays a string."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from dqn.config.size_limits import MAX_NESTING_DEPTH, MAX_VALUE_COUNT, check_config_size
from dqn.utils.errors import UsageError

MAX_FILE_BYTES = 2**24

# PyYAML's default resolvers read 1e-3 as a string, 010 as 8, 1:30 as 90 and 2027-01-04 as a date.
_SCALAR_PATTERNS = {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"(?i:true|false|yes|no|on|off)",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?(([0-9][0-9_]*\.[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+"
    r"|\.inf)|\.nan",
}
_RESOLVERS: dict[str | None, list[tuple[str, re.Pattern[str]]]] = {
    None: [
        (f"tag:yaml.org,2002:{tag}", re.compile(f"({pattern})\\Z"))
        for tag, pattern in _SCALAR_PATTERNS.items()
    ]
}


class _Loader(yaml.CSafeLoader):
    """Rejects duplicate keys."""

    yaml_implicit_resolvers = _RESOLVERS

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        keys = set()
        for key_node, _ in node.value:
            if key_node.value in keys:
                raise _create_error(f"{key_node.value} is set twice", key_node)
            keys.add(key_node.value)
        return mapping


class _Dumper(yaml.SafeDumper):
    """Quotes every string that either `_Loader` or PyYAML's default would read as another type."""

    yaml_implicit_resolvers = yaml.SafeDumper.yaml_implicit_resolvers | _RESOLVERS

    def ignore_aliases(self, data: object) -> bool:
        return True


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in the YAML file `path`, or raise a `UsageError` with the location."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB.")

    try:
        _check_structure(content)
        values = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        raise UsageError(_format_syntax_error(error, path, content)) from error
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (LookupError, ValueError) as error:  # a value does not match its explicit tag
        raise UsageError(f"{path} has a value that cannot be read: {error}.") from error
    if not isinstance(values, dict) or not all(isinstance(key, str) for key in values):
        raise UsageError(
            f"{path} must contain lines of KEY: VALUE with a space after the colon, as in seed: 1."
        )
    check_config_size(values, source=str(path))
    return values


def format_yaml(values: Mapping[str, object]) -> str:
    """Return `values` as YAML that `read_yaml` reads back unchanged."""
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _check_structure(content: bytes) -> None:
    """Reject what would exhaust the loader's stack or memory, without constructing any value.

    That includes aliases of collections, which can expand exponentially.
    """
    depth = value_count = 0
    collection_anchors = set()
    for event in yaml.parse(content, _Loader):
        value_count += isinstance(event, yaml.NodeEvent)
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
            collection_anchors.add(event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.AliasEvent) and event.anchor in collection_anchors:
            raise _create_error("an alias may refer to a scalar, not to a list or a mapping", event)
        if depth > MAX_NESTING_DEPTH:
            problem = f"values are nested deeper than the limit of {MAX_NESTING_DEPTH} levels"
            raise _create_error(problem, event)
        if value_count > MAX_VALUE_COUNT:
            raise _create_error(f"the file exceeds the limit of {MAX_VALUE_COUNT:,} values", event)


def _create_error(problem: str, location: yaml.Node | yaml.Event) -> yaml.MarkedYAMLError:
    mark: Any = location.start_mark  # the C parser has a Mark class of its own
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _format_syntax_error(error: yaml.MarkedYAMLError, path: Path, content: bytes) -> str:
    mark = error.problem_mark
    assert mark is not None
    message = f"Line {mark.line + 1}, column {mark.column + 1} of {path}: {error.problem}."
    lines = content.splitlines()
    if mark.line < len(lines) and lines[mark.line].lstrip(b" ").startswith(b"\t"):
        message += " Indent with spaces, not tabs."
    return message
