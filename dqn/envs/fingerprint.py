"""Identifying the environment that a factory creates, which a config cannot express.

Only a digest of the environment's attributes is stored, since they may be large or confidential.
The digest is part of summary.json and of the directory names of sweeps, so changing how it is
computed retrains finished sweeps.
"""

import inspect
import re
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from numbers import Number
from pathlib import PurePath
from types import CodeType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from dqn.envs.api_checks import check_api_calls
from dqn.envs.builtin.grid import GridWorld
from dqn.envs.spec import EnvFactory, EnvOrFactory
from dqn.envs.wrapper_stack import GymnasiumEnv, list_layers
from dqn.utils.object_content import (
    compute_array_digest,
    get_attributes,
    is_timestamp,
    remove_addresses,
)
from dqn.utils.syntax_trees import compute_digest, describe_function

# These bound the traversal, since a simulator may reference millions of objects.
MAX_DEPTH = 5
MAX_ITEMS_PER_CONTAINER = 10_000
MAX_OBJECT_COUNT = 100_000
# Attributes that can differ in each instance without a change of the task, by name and by value.
_IDENTIFIER_NAME_PATTERN = re.compile(
    r"[._](id|uuid|pid|port|fd|handle|session|client|connection|process|proc|seed)(_|$)", re.I
)
_IDENTIFIER_VALUE_PATTERN = re.compile(
    r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|[/\\]tmp\w{8}\b"
)
_SUB_ENV_CONTAINERS = (gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv)
_TYPES_WITH_COMPLETE_REPR = (Number, str, bytes, PurePath, np.generic, gym.Space)

type _Descriptions = dict[str, str]  # of an environment's attributes, by layer index and name

# The entry points and properties of the built-in environments have constant descriptions, so that
# moving or editing their code does not change a digest. Their attribute names are hashed.
_ENTRY_POINT_DESCRIPTIONS = {
    "dqn.envs.builtin.grid:GridWorld": "'dqn.envs.grid:GridWorld'",
    "dqn.envs.builtin.maximization_bias:MaximizationBias": "'dqn.envs.bias:MaximizationBias'",
}
_PROPERTY_DESCRIPTIONS = {
    vars(GridWorld)["P"]: "2d1aad86c8b4d59e",
    vars(GridWorld)["_backdrop"]: "94bfff257d3a4c8d",
}


class EnvAttributes(NamedTuple):
    """The descriptions of the attributes of an environment and its wrappers.

    Attributes:
        descriptions: By layer index and name.
        format1_descriptions: Those behind the run ids of format 1. They have bytecode in place of
            source, and lack the content of tensors, data frames and slots.
    """

    descriptions: _Descriptions
    format1_descriptions: _Descriptions

    def compute_digests(self) -> list[str]:
        """Return the digest of `descriptions`, and that of `format1_descriptions`."""
        return list(map(_compute_descriptions_digest, self))

    def intersect(self, other: "EnvAttributes") -> "EnvAttributes":
        """Return the attributes that are equal in `other`, which excludes timestamps and ids."""
        return EnvAttributes(
            *(dict(own.items() & others.items()) for own, others in zip(self, other, strict=True))
        )


class EnvFingerprint(NamedTuple):
    """The identity of the environment of a factory or an instance.

    Attributes:
        name: A name for display, such as "create_maze(size=5)".
        digest: The digest of the attributes that identify the task.
        attributes: All attributes after a reset.
        is_unconfirmed: Whether a factory was called only once, so that `attributes` may include
            values that differ in each instance.
    """

    name: str
    digest: str
    attributes: EnvAttributes
    is_unconfirmed: bool = False


class _InstanceHistory(NamedTuple):
    """The attributes of an instance when it was last fingerprinted, and when that run ended."""

    fingerprinted: EnvAttributes
    final: EnvAttributes


_histories_by_instance_id: dict[int, _InstanceHistory] = {}


def compute_fingerprint(
    create_env: EnvFactory, source: EnvOrFactory | None = None
) -> EnvFingerprint:
    """Return a fingerprint of the attributes that two instances share.

    The name is that of the user's `source`, if `create_env` wraps one.
    """
    attributes = _describe_new_instance(create_env).intersect(_describe_new_instance(create_env))
    return _create_fingerprint(attributes, source or create_env)


@contextmanager
def compute_instance_fingerprint(
    env: GymnasiumEnv, source: EnvOrFactory, depends_on_seed: bool
) -> Iterator[EnvFingerprint]:
    """Yield the fingerprint of `env` without a second instance. The context spans the run.

    Attribute changes by an earlier run on the same instance are ignored; the user's are included.
    `depends_on_seed` says whether the constructor has drawn from the global generators.
    """
    base_env = env.unwrapped
    history = _histories_by_instance_id.get(id(base_env))
    initial = _describe_attributes(env)
    with check_api_calls(env):
        env.reset(seed=0)
    attributes = _describe_attributes(env)
    if history is not None:
        unchanged_keys = initial.intersect(history.final).descriptions
        for descriptions, earlier in zip(attributes, history.fingerprinted, strict=True):
            for key in unchanged_keys:
                descriptions.pop(key, None)
                if key in earlier:
                    descriptions[key] = earlier[key]
    try:
        if callable(source):
            yield _create_unconfirmed_fingerprint(attributes, source, depends_on_seed)
        else:
            yield _create_fingerprint(attributes, source)
    finally:
        if history is None:
            weakref.finalize(base_env, _histories_by_instance_id.pop, id(base_env), None)
        final = _describe_attributes(env)
        _histories_by_instance_id[id(base_env)] = _InstanceHistory(attributes, final)


def list_attribute_definitions(env: GymnasiumEnv) -> list[object]:
    """Return the functions, and the classes of the objects, in the attributes of `env`."""
    describer = _Describer(is_format1=False)
    describer.describe_layers(env)
    values = describer.visited.values()
    return list({value if inspect.isfunction(value) else type(value) for value in values})


def _create_fingerprint(attributes: EnvAttributes, source: EnvOrFactory) -> EnvFingerprint:
    name = _format_factory_name(source, env_name=attributes.descriptions.get("name", ""))
    return EnvFingerprint(name, _compute_descriptions_digest(attributes.descriptions), attributes)


def _create_unconfirmed_fingerprint(
    attributes: EnvAttributes, factory: EnvOrFactory, depends_on_seed: bool
) -> EnvFingerprint:
    """Return the fingerprint of a factory's only instance.

    If an attribute may differ in another instance, the factory's source and arguments replace it.
    """
    descriptions = {
        key: text
        for key, text in attributes.descriptions.items()
        if not depends_on_seed and not _is_identifier(key, text)
    }
    if descriptions != attributes.descriptions:
        descriptions["factory"] = _Describer(is_format1=False).describe_value(factory, MAX_DEPTH)
    digest = _compute_descriptions_digest(descriptions)
    return _create_fingerprint(attributes, factory)._replace(digest=digest, is_unconfirmed=True)


def _is_identifier(key: str, description: str) -> bool:
    if key.endswith("._np_random_seed"):  # that of the reset before the description
        return False
    return bool(
        _IDENTIFIER_NAME_PATTERN.search(key) or _IDENTIFIER_VALUE_PATTERN.search(description)
    )


def _compute_descriptions_digest(descriptions: _Descriptions) -> str:
    return compute_digest(repr(sorted(descriptions.items())))


def _format_factory_name(factory: Any, env_name: str) -> str:
    """Return the name of `factory`, with the numeric arguments that `partial` has bound."""
    arguments: list[str] = []
    while isinstance(factory, partial):
        arguments += [f"{value}" for value in factory.args if isinstance(value, Number)]
        keywords = factory.keywords.items()
        arguments += [f"{key}={value}" for key, value in keywords if isinstance(value, Number)]
        factory = factory.func
    name = getattr(factory, "__name__", "<lambda>")
    if name in ("<lambda>", "make"):
        name = env_name
    return f"{name}({', '.join(arguments)})" if arguments else name


def _describe_new_instance(create_env: EnvFactory) -> EnvAttributes:
    with closing(create_env()) as env:
        env.reset(seed=0)
        return _describe_attributes(env)


def _describe_attributes(env: GymnasiumEnv) -> EnvAttributes:
    describers = _Describer(is_format1=False), _Describer(is_format1=True)
    return EnvAttributes(*(describer.describe_layers(env) for describer in describers))


class _Describer:
    """Describes values by their content, and not by their addresses."""

    def __init__(self, is_format1: bool) -> None:
        self._is_format1 = is_format1
        self.visited: dict[int, object] = {}  # the references keep the ids from being reused

    def describe_layers(self, env: GymnasiumEnv) -> _Descriptions:
        """Return a description of the class and of each attribute of every layer of `env`."""
        layers = list_layers(env)
        registration = env.unwrapped.spec
        descriptions = {"name": registration.id if registration else type(layers[-1]).__name__}
        for index, layer in enumerate(layers):
            descriptions[str(index)] = type(layer).__qualname__
            attributes = {
                name: value for name, value in vars(type(layer)).items() if not callable(value)
            } | vars(layer)
            if isinstance(layer, _SUB_ENV_CONTAINERS):  # its others are buffers and processes
                attributes = {"env_fns": layer.env_fns}
            for name, value in attributes.items():
                is_internal = name in ("env", "_cached_spec") or name.startswith("__")
                if not is_internal and not is_timestamp(value):
                    descriptions[f"{index}.{name}"] = self.describe_value(value, MAX_DEPTH)
        return descriptions

    def describe_value(self, value: object, remaining_depth: int) -> str:
        """Return a string that depends on the content of `value`."""
        if type(value) is str and value in _ENTRY_POINT_DESCRIPTIONS:
            return _ENTRY_POINT_DESCRIPTIONS[value]
        if type(value) is cached_property and value in _PROPERTY_DESCRIPTIONS:
            return _PROPERTY_DESCRIPTIONS[value]
        if value is None or isinstance(value, _TYPES_WITH_COMPLETE_REPR):
            return repr(value) if self._is_format1 else remove_addresses(repr(value))
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return compute_digest(value.tobytes())
        if not self._is_format1 and (digest := compute_array_digest(value)):
            return digest
        is_beyond_limits = remaining_depth == 0 or len(self.visited) > MAX_OBJECT_COUNT
        is_opaque = inspect.ismodule(value) or isinstance(value, type | gym.Env)
        if is_beyond_limits or is_opaque or id(value) in self.visited:
            return getattr(value, "__name__", type(value).__name__)

        self.visited[id(value)] = value
        children = self._get_children(value)
        if isinstance(children, Mapping):
            items = list(children.items())  # each (key, value) pair counts as one level
        else:
            items = list(children)
            remaining_depth -= 1
        descriptions = [
            self.describe_value(item, remaining_depth) for item in items[:MAX_ITEMS_PER_CONTAINER]
        ]
        if isinstance(children, set | frozenset):
            descriptions.sort()
        return compute_digest(repr(descriptions))

    def _get_children(self, value: object) -> Iterable[Any]:
        """Return the objects that determine the content or behavior of `value`."""
        if isinstance(value, Mapping | list | tuple | set | frozenset):
            return value
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if inspect.isfunction(value):
            code = value.__code__ if self._is_format1 else describe_function(value).digest
            children: list[object] = [code, value.__defaults__, value.__kwdefaults__]
            with suppress(ValueError):  # a variable of the closure is still unbound
                closure = inspect.getclosurevars(value)
                # The order of `closure.globals` depends on the hash seed of the process.
                children += [closure.nonlocals, dict(sorted(closure.globals.items()))]
            return children
        return getattr(value, "__dict__", ()) if self._is_format1 else get_attributes(value)
