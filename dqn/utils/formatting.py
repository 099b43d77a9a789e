"""Text formatting for terminal output and error messages."""

from collections.abc import Mapping


def format_count(count: int, noun: str) -> str:
    """Return `count` with its noun, such as "1 step" or "2,000 steps"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_rows(rows: Mapping[str, str]) -> str:
    """Return one line for each label and text in `rows`, with the texts aligned."""
    return "\n".join(f"{label:<15}{text}" for label, text in rows.items())
