"""Describing Python source independently of its comments, its formatting and the Python version."""

import ast
import hashlib
import linecache
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple

DIGEST_LENGTH = 16
MAIN_MODULE = "__main__"
# A script's function keeps its description in this attribute, which cloudpickle sends to workers.
DESCRIPTION_ATTRIBUTE = "__dqn_description__"
_IGNORED_FIELDS = ("ctx", "type_comment", "type_ignores")
_CONSTRUCTOR_NAMES = ("__init__", "__post_init__")
_MUTATING_METHODS = frozenset(
    {"add", "append", "appendleft", "clear", "extend", "insert", "pop", "popleft", "setdefault"}
    | {"discard", "fill", "remove", "update"}
)


class SourceDescription(NamedTuple):
    """What a function or a module contains.

    Attributes:
        digest: The digest of its syntax tree.
        imported_names: The dotted names that it imports. A relative one starts with dots.
        mutated_names: What it assigns or modifies: "name" for a variable, "self.name" for an
            assignment to its own instance, and ".name" for any other change to an attribute.
    """

    digest: str
    imported_names: tuple[str, ...] = ()
    mutated_names: tuple[str, ...] = ()


def compute_digest(content: str | bytes) -> str:
    """Return a short hexadecimal digest of `content`."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def describe_module_source(source: bytes) -> SourceDescription:
    """Describe a module's `source`, except for the code that runs only if it is the main module."""
    tree = ast.parse(source)
    tree.body = [statement for statement in tree.body if not _is_main_guard(statement)]
    return SourceDescription(compute_digest(_serialize_node(tree)), _list_imported_names(tree))


def describe_function(function: FunctionType) -> SourceDescription:
    """Describe the source of `function` or, if there is none, its bytecode."""
    if description := vars(function).get(DESCRIPTION_ATTRIBUTE):
        code_name, *fields = description
        if code_name == function.__code__.co_qualname:  # `functools.wraps` copies the attribute
            return SourceDescription(*fields)
    if node := _find_function_node(function.__code__):
        digest = compute_digest(_serialize_node(node))
        description = SourceDescription(
            digest, _list_imported_names(node), _list_mutated_names(node)
        )
    else:
        description = SourceDescription(compute_digest(_serialize_bytecode(function.__code__)))
    if function.__globals__.get("__name__") == MAIN_MODULE:  # the script may be edited later
        setattr(function, DESCRIPTION_ATTRIBUTE, (function.__code__.co_qualname, *description))
    return description


def matches_source(module: ModuleType, source: bytes) -> bool:
    """Return whether the loaded `module` has the functions and the literals of `source`."""
    tree = ast.parse(source)
    code_objects = generate_code_objects(compile(tree, "", "exec", dont_inherit=True))
    bytecodes = set(map(_serialize_bytecode, code_objects))
    scopes: list[tuple[ast.Module | ast.ClassDef, object]] = [(tree, module)]
    scopes += [
        (node, getattr(module, node.name, None))
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    ]
    mutated_names = {name.rpartition(".")[2] for name in _list_mutated_names(tree)}
    for node, owner in scopes:
        members = getattr(owner, "__dict__", {})
        for member in members.values():
            code = member.__code__ if isinstance(member, FunctionType) else None
            is_own = code is not None and code.co_filename == module.__file__
            if is_own and _serialize_bytecode(code) not in bytecodes:
                return False
        for name, literal in _read_literals(node).items():
            # An enum or a descriptor replaces the value, and an empty container may be a log.
            is_constant = name not in mutated_names and literal not in ([], {})
            value = members.get(name, literal)
            if is_constant and type(value).__module__ == "builtins" and value != literal:
                return False
    return True


def generate_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and the code of everything that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from generate_code_objects(constant)


def _read_literals(scope: ast.Module | ast.ClassDef) -> dict[str, object]:
    """Return the value of each variable whose only assignment in `scope` is a literal."""
    store_counts = Counter(
        node.id if isinstance(node, ast.Name) else node.attr
        for node in ast.walk(scope)
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store)
    )
    literals = {}
    for statement in scope.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=value):
                with suppress(ValueError):
                    if value and store_counts[name] == 1:
                        literals[name] = ast.literal_eval(value)
    return literals


def _serialize_node(node: object) -> str:
    """Return the text of a tree. Empty fields are omitted, since Python versions add fields."""
    if isinstance(node, list):
        return f"[{','.join(_serialize_node(item) for item in node if not _is_no_op(item))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # Python 3.12 adds empty strings
        return "f" + _serialize_node(
            [part for part in node.values if vars(part).get("value") != ""]
        )
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = [
        f"{name}={_serialize_node(value)}"
        for name, value in ast.iter_fields(node)
        if value and name not in _IGNORED_FIELDS
    ]
    return f"{type(node).__name__}({','.join(fields)})"


def _serialize_bytecode(value: object) -> str:
    if isinstance(value, CodeType):
        return repr([value.co_code, value.co_names, *map(_serialize_bytecode, value.co_consts)])
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)


def _is_no_op(node: object) -> bool:
    """Return whether `node` is a docstring, `...` or `pass`."""
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant or isinstance(node, ast.Pass)


def _is_main_guard(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If) or statement.orelse:
        return False
    return ast.unparse(statement.test) == f"__name__ == {MAIN_MODULE!r}"


def _list_imported_names(tree: ast.AST) -> tuple[str, ...]:
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
            names += [prefix + alias.name for alias in node.names]
    return tuple(names)


def _list_mutated_names(function_node: ast.AST) -> tuple[str, ...]:
    is_constructor = getattr(function_node, "name", None) in _CONSTRUCTOR_NAMES
    names = []
    for node in ast.walk(function_node):
        target = None
        if isinstance(node, ast.Global | ast.Nonlocal):
            names += node.names
        elif isinstance(node, ast.Attribute) and node.attr in _MUTATING_METHODS:
            target = node.value
        elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            target = node
        while isinstance(target, ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            names.append(target.id)
        elif isinstance(target, ast.Attribute):
            if target is not node or ast.unparse(target.value) != "self":
                names.append(f".{target.attr}")
            elif not is_constructor:
                names.append(f"self.{target.attr}")
    return tuple(names)


def _find_function_node(code: CodeType) -> ast.AST | None:
    """Return the definition of `code`. `linecache` also has the cells of a notebook."""
    linecache.checkcache(code.co_filename)
    nodes = _index_functions("".join(linecache.getlines(code.co_filename)))
    candidates = nodes.get((code.co_name, code.co_firstlineno), [])
    if len(candidates) > 1:  # lambdas on one line, outermost first
        spans = [span for span in code.co_positions() if span[3]]
        candidates = [
            node for node in candidates if all(_contains_span(node, span) for span in spans)
        ]
    return candidates[-1] if candidates else None


def _contains_span(node: ast.AST, span: tuple[int | None, ...]) -> bool:
    line, _, column, _ = span
    body = node.body  # type: ignore[attr-defined]
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return bool(start <= (line, column) < end)


@lru_cache(maxsize=32)
def _index_functions(source: str) -> dict[tuple[str, int], list[ast.AST]]:
    """Return the functions in `source`, by the `co_name` and `co_firstlineno` of their code."""
    nodes: dict[tuple[str, int], list[ast.AST]] = {}
    with suppress(SyntaxError):  # the file is being edited
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Lambda):
                nodes.setdefault(("<lambda>", node.lineno), []).append(node)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                first_line = min(item.lineno for item in [node, *node.decorator_list])
                nodes[node.name, first_line] = [node]
    return nodes
