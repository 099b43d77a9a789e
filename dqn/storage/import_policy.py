"""The rule that opening a saved run imports no module, unless the caller allows that module."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dqn.config.env_names import BUILTIN_ENV_MODULE
from dqn.core.registry import COMPONENT_KEYS, is_registered, resolve_component_name
from dqn.utils.errors import UsageError

type Allow = str | Sequence[str]  # module names, as a sequence or separated by commas


def parse_allowed_modules(allow: Allow) -> list[str]:
    """Return the module names in the user's `allow` argument."""
    names = allow.split(",") if isinstance(allow, str) else allow or ()
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise UsageError(f"allow takes the names of modules, not {allow!r}.")
    return [name.strip() for name in names]


def get_module_name(qualified_name: object) -> str | None:
    """Return the module of a `module:Class` or `module:Env-v0` value, or None if it has none."""
    module_name, colon, _ = str(qualified_name).partition(":")
    return module_name if colon else None


def list_modules(qualified_names: Collection[object]) -> list[str]:
    """Return the sorted, distinct modules that `qualified_names` refer to."""
    return sorted({name for name in map(get_module_name, qualified_names) if name is not None})


def list_env_names(env_section: Mapping[str, Any]) -> list[object]:
    """Return the values of an `env` section that may name a module: its id and its wrappers."""
    wrappers = env_section.get("wrappers") or ()
    return [
        env_section.get("id"),
        *(wrappers if isinstance(wrappers, list | tuple) else [wrappers]),
    ]


def list_required_modules(config_values: Mapping[str, Any]) -> list[str]:
    """Return the modules that must be allowed for a new process to open a run with this config."""
    names = [
        *list_env_names(config_values["env"]),
        *map(config_values["agent"].get, COMPONENT_KEYS),
    ]
    return [module for module in list_modules(names) if module != BUILTIN_ENV_MODULE]


def import_saved_components(
    agent_section: Mapping[str, Any], allowed_modules: Collection[str]
) -> None:
    """Import the `module:Class` components of a saved config, or raise if one is not allowed."""
    names = [str(agent_section.get(key)) for key in ("name", *COMPONENT_KEYS)]
    unregistered_names = [name for name in names if ":" in name and not is_registered(name)]
    for name in unregistered_names:
        module_name = get_module_name(name)
        if module_name in allowed_modules:
            continue
        hint = f"call dqn.register({name!r}, the_class) first"
        if module_name != "__main__":
            allow = ",".join(list_modules(unregistered_names))
            hint = f"if you trust its code, add allow={allow}; or {hint}"
        raise UsageError(
            f"This run uses {name}, which is not imported automatically. To open it, {hint}."
        )
    for name in unregistered_names:
        resolve_component_name(name)


def check_env_is_allowed(names: Collection[object], allowed_modules: Collection[str]) -> None:
    """Raise `UsageError` if a saved id or wrapper in `names` needs a module that is not allowed."""
    modules = list_modules([name for name in names if not is_registered(name)])
    modules = [module for module in modules if module != BUILTIN_ENV_MODULE]
    for module_name in modules:
        if module_name not in allowed_modules:
            raise UsageError(
                f"This run's environment needs the module {module_name!r}, which is not imported "
                f"automatically. If you trust that module, add allow={','.join(modules)}."
            )
