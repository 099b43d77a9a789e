"""Reading and validating the text map of a grid world."""

from collections.abc import Collection, Iterable
from pathlib import Path

from dqn.utils.errors import UsageError

FLOOR = "."
WALL = "#"
START = "S"
CLIFF = "C"
MAX_CELL_COUNT = 1_000_000
_MAX_FILE_CHARACTERS = 8 * MAX_CELL_COUNT


def read_map_lines(path: str) -> list[str]:
    """Return the lines of a map file. Blank lines are included, so that line numbers stay valid."""
    map_path = Path(path).expanduser()
    try:
        with map_path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE_CHARACTERS + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the map {map_path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"The map {map_path} is not UTF-8 text. Save it as UTF-8.") from error
    if len(text) > _MAX_FILE_CHARACTERS:
        raise UsageError(
            f"{map_path} is too large for a map: the limit is {MAX_CELL_COUNT:,} cells."
        )
    return [line.rstrip() for line in text.split("\n")]


def parse_map(lines: Iterable[str], exit_symbols: Collection[str], source: str) -> tuple[str, ...]:
    """Return the map's rows in upper case, without blank lines, trailing spaces or common indent.

    `source` is the file or setting that error messages name.
    """
    lines_by_number = {
        line_number: line.rstrip()
        for line_number, line in enumerate(lines, start=1)
        if line.strip()
    }
    if not lines_by_number:
        raise UsageError(f"There are no rows in {source}.")
    cell_count = sum(map(len, lines_by_number.values()))
    if cell_count > MAX_CELL_COUNT:
        raise UsageError(
            f"There are {cell_count:,} cells in {source}, above the limit of {MAX_CELL_COUNT:,}."
        )

    indent = min(len(line) - len(line.lstrip()) for line in lines_by_number.values())
    valid_symbols = {FLOOR, WALL, START, CLIFF, *exit_symbols}
    valid_symbols |= {symbol.lower() for symbol in valid_symbols}
    first_line_number, first_line = next(iter(lines_by_number.items()))
    for line_number, line in lines_by_number.items():
        for column, symbol in enumerate(line[indent:], start=indent + 1):
            if symbol not in valid_symbols:
                raise UsageError(
                    f"Line {line_number}, column {column} of {source}: unknown symbol {symbol!r}. "
                    f"Use {FLOOR} for floor, {WALL} for a wall, {START} for a start, {CLIFF} for a "
                    f"cliff and {' or '.join(exit_symbols)} for an exit; env.exits.A=5 adds an "
                    "exit A."
                )
        if len(line) != len(first_line):
            column = min(len(line), len(first_line)) + 1
            raise UsageError(
                f"Line {line_number}, column {column} of {source}: this row has "
                f"{len(line) - indent} cells, but line {first_line_number} has "
                f"{len(first_line) - indent}."
            )

    rows = tuple(line[indent:].upper() for line in lines_by_number.values())
    if not any(START in row for row in rows):
        raise UsageError(f"There is no start in {source}. Mark one with {START}.")
    return rows
