"""Limits on the size of a config, so that merging, printing or saving it cannot exhaust memory."""

from collections.abc import Mapping

from dqn.utils.errors import UsageError

MAX_NESTING_DEPTH = 100
MAX_VALUE_COUNT = 2**21
MAX_CHARACTER_COUNT = 2**24
BITS_PER_DECIMAL_DIGIT = 3  # rounded down


def check_config_size(values: Mapping[str, object], source: str = "the config") -> None:
    """Raise `UsageError` if `values` exceeds a limit. The message calls them `source`.

    The size is that of the expanded values: an object counts at each reference to it, each dot in
    a key is one level of nesting, and a nested key counts with the keys that enclose it.
    """
    value_count = character_count = 0
    # Each entry is a value, its depth, and the keys that lead to it. Recursion could overflow.
    stack: list[tuple[object, int, tuple[str, ...]]] = [(values, 0, ())]
    while stack:
        value, depth, path = stack.pop()
        if isinstance(value, str | bytes):
            character_count += len(value)
        elif isinstance(value, int):
            character_count += value.bit_length() // BITS_PER_DECIMAL_DIGIT
        elif isinstance(value, list | tuple | set):
            value_count += len(value)
            stack += [(item, depth + 1, path) for item in value]
        elif isinstance(value, Mapping):
            path_length = sum(map(len, path))
            for key, item in value.items():
                name = key if isinstance(key, str) else "?"
                level_count = 1 + name.count(".")
                value_count += level_count
                character_count += path_length + len(name)
                if character_count > MAX_CHARACTER_COUNT:
                    break
                stack.append((item, depth + level_count, (*path, name)))
                if name is not key:
                    stack.append((key, depth + 1, path))

        if depth > MAX_NESTING_DEPTH:
            problem = f"is nested deeper than the limit of {MAX_NESTING_DEPTH} levels"
        elif value_count > MAX_VALUE_COUNT:
            problem = f"expands to more than the limit of {MAX_VALUE_COUNT:,} values"
        elif character_count > MAX_CHARACTER_COUNT:
            problem = f"expands to more than the limit of {MAX_CHARACTER_COUNT:,} characters"
        else:
            continue
        location = f", at the key {'.'.join(path):.60}" if path else ""
        raise UsageError(f"The content of {source} {problem}{location}.")
