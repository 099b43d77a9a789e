"""Importing the user's modules, which may be files in the working directory."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

imported_user_modules: set[str] = set()


def get_working_directory_entry() -> str:
    """Return the working directory as a `sys.path` entry.

    The trailing "/." keeps it distinct from an entry that the caller added for the same directory.
    """
    return f"{Path.cwd()}/."


def import_user_module(name: str) -> ModuleType:
    """Import the module `name` from `sys.path` or from the working directory."""
    entry = get_working_directory_entry()
    sys.path.append(entry)
    imported_user_modules.add(name)
    try:
        return import_module(name)
    finally:
        sys.path.remove(entry)
