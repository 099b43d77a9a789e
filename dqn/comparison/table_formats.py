"""The results table as terminal text, Markdown and CSV. Each format escapes labels and paths."""

import re
import string
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from dqn.comparison.columns import COLUMNS, GAMMA_COLUMN, Column
from dqn.comparison.grouping import EnvSection
from dqn.comparison.notes import differs_in_gamma, list_notes
from dqn.comparison.run_results import ExcludedRuns

METHOD_DESCRIPTION = (
    "Returns are those of the final greedy policy: exact if the environment has a model, and "
    "otherwise the mean over evaluation episodes. Brackets show 95% bootstrap confidence intervals "
    "over seeds, which are too narrow with few seeds. Seconds, and steps until optimal, are "
    "medians, in which a seed that was never optimal counts as infinite."
)
TERMINAL_NOTE_WIDTH = 100

# Matches all punctuation, except for characters that cannot be markup within a word or a number.
_MARKUP_CHARACTERS = re.escape("".join(sorted(set(string.punctuation) - set("=,.-_"))))
# The other alternatives match "_" at a word boundary, and the "." that makes "www." an autolink.
_MARKDOWN_PATTERN = re.compile(rf"[{_MARKUP_CHARACTERS}]|(?<!\w)_|_(?![^\W_])|(?<=www)\.")
_SPREADSHEET_FORMULA_PATTERN = re.compile(r"\s*[=+\-@]|[\t\r]")


class FormattedTable(NamedTuple):
    """One section's table, as unescaped text. The first cell of a row is the group's label."""

    columns: list[Column]
    rows: list[list[str]]
    notes: list[str]


def format_section_table(section: EnvSection, table: pd.DataFrame) -> FormattedTable:
    """Return the section's rows of `table`, without empty columns or a gamma that all share."""
    rows = table[table["environment"] == section.label].to_dict("records")
    columns = [column for column in COLUMNS if any(map(column.format_cell, rows))]
    if not differs_in_gamma(section):
        columns = [column for column in columns if column is not GAMMA_COLUMN]
    cells = [[column.format_cell(row) or "-" for column in columns] for row in rows]
    return FormattedTable(columns, cells, list_notes(section))


def format_text_tables(
    sections: list[EnvSection], table: pd.DataFrame, excluded_runs: ExcludedRuns
) -> str:
    """Return the results with aligned columns, for the terminal."""
    lines = []
    for section in sections:
        columns, rows, notes = format_section_table(section, table)
        header_rows = zip(*(_split_title(column.title) for column in columns), strict=True)
        lines += [section.label, *_align_rows([*header_rows, *rows])]
        for note in notes:
            wrapped_note = textwrap.fill(replace_unprintable(note), TERMINAL_NOTE_WIDTH)
            lines += ["", *textwrap.indent(wrapped_note, "  ").splitlines()]
        lines.append("")
    if excluded_runs:
        lines += ["Excluded runs:", *format_excluded_runs(excluded_runs)]
    return "\n".join(map(replace_unprintable, lines)).rstrip()


def format_excluded_runs(excluded_runs: ExcludedRuns) -> list[str]:
    """Return an indented terminal line for each excluded run."""
    return [replace_unprintable(f"  {path}: {reason}") for path, reason in excluded_runs.items()]


def format_markdown_tables(
    sections: list[EnvSection], table: pd.DataFrame, excluded_runs: ExcludedRuns
) -> str:
    """Return the results as a Markdown document with a heading and a table for each section."""
    lines = []
    for section in sections:
        columns, rows, notes = format_section_table(section, table)
        header = [column.title for column in columns]
        alignments = ["---"] + ["--:"] * (len(header) - 1)
        escaped_rows = [[_escape_markdown(label), *cells] for label, *cells in rows]
        lines += [f"## {_escape_markdown(section.label)}", ""]
        lines += [f"| {' | '.join(cells)} |" for cells in (header, alignments, *escaped_rows)]
        for note in notes:
            lines += ["", _escape_markdown(note)]
        lines.append("")
    if excluded_runs:
        lines += ["## Excluded runs", ""]
        for path, reason in excluded_runs.items():
            lines.append("- " + _escape_markdown(f"{path}: {reason}"))
        lines.append("")
    return "\n".join([*lines, METHOD_DESCRIPTION, ""])


def format_csv_table(table: pd.DataFrame) -> str:
    """Return all columns of the results as CSV, without rounding."""
    return table.map(_escape_spreadsheet_formula).to_csv(index=False, lineterminator="\r\n")


def replace_unprintable(text: str) -> str:
    """Return `text` with "?" for each character that could control a terminal or break a line."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _split_title(title: str) -> tuple[str, str]:
    """Return the two header lines of `title` whose longer one is shortest."""
    words = title.split()
    splits = [(" ".join(words[:index]), " ".join(words[index:])) for index in range(len(words))]
    return min(splits, key=lambda lines: max(map(len, lines)))


def _align_rows(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return an indented line for each row, with its label left-aligned."""
    label_width, *widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return [
        "  ".join(["", label.ljust(label_width), *map(str.rjust, cells, widths)]).rstrip()
        for label, *cells in rows
    ]


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_PATTERN.sub(r"\\\g<0>", replace_unprintable(text))


def _escape_spreadsheet_formula(cell: object) -> object:
    """Prefix a string with an apostrophe if a spreadsheet would evaluate it as a formula."""
    if isinstance(cell, str) and _SPREADSHEET_FORMULA_PATTERN.match(cell):
        return f"'{cell}"
    return cell
