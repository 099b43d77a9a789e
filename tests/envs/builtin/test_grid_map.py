"""Reading the maps of grid worlds from files and settings."""

from pathlib import Path

import numpy as np
import pytest

import dqn
from dqn.envs.builtin.grid import GridWorld
from dqn.envs.settings import GridSettings
from dqn.mdp.solvers import compute_optimal_q_values

MAP_TEXT = "S.#\n.CG\n..X\n"
MAP_ROWS = ("S.#", ".CG", "..X")


def parse_map_file(content):
    Path("map.txt").write_bytes(content)
    return GridSettings(map="map.txt").layout


@pytest.mark.parametrize(
    "text",
    [
        MAP_TEXT.replace("\n", "\r\n"),
        MAP_TEXT.replace("\n", "\r"),
        f"\ufeff{MAP_TEXT}",
        MAP_TEXT.replace("\n", " \t\u00a0\n"),
        "\n \n" + MAP_TEXT.replace("\n", "\n\n"),
        MAP_TEXT.lower(),
        MAP_TEXT.rstrip(),
        "    " + MAP_TEXT.replace("\n", "\n    "),
    ],
)
def test_line_endings_whitespace_case_and_bom_are_normalized(text):
    assert parse_map_file(text.encode()) == MAP_ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\nS..\n\n.G\n", r"Line 4, column 3 of map.txt: this row has 2 cells, but line 2 has 3"),
        (b"  S..\n  .?G\n", r"Line 2, column 4 of map.txt: unknown symbol '\?'"),
        (b"S G\n", r"Line 1, column 2 of map.txt: unknown symbol ' '"),
        (b"..G\n", "no start"),
        (b" \n", "no rows"),
        (MAP_TEXT.encode("utf-16"), "Save it as UTF-8"),
        (b"SG" + b"." * 10**6, "limit of 1,000,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_map_error_names_cause_and_position(content, message):
    with pytest.raises(dqn.UsageError, match=message):
        parse_map_file(content)


def test_random_text_gives_solvable_grid_or_usage_error():
    generator = np.random.default_rng(0)
    unusual_characters = list(" \n\r\t\0\xdf\u017f\u2028.")
    valid_count = 0
    for _ in range(1500):
        cells = generator.choice(list("....#SsGXC"), generator.integers(1, 5, 2))
        characters = list("\n".join(map("".join, cells)))
        if generator.random() < 0.5:
            index = generator.integers(len(characters))
            characters.insert(index, generator.choice(unusual_characters))
        try:
            model = GridWorld(layout=parse_map_file("".join(characters).encode())).model
        except dqn.UsageError:
            continue
        valid_count += 1
        assert np.isfinite(compute_optimal_q_values(model, gamma=1.0)).all()
    assert valid_count > 200


def test_layout_accepts_multiline_string():
    assert GridWorld(layout=MAP_TEXT).settings.layout == MAP_ROWS


def test_saved_run_does_not_read_its_map_file_again(train):
    Path("map.txt").write_text("S..G")
    run = train("q_learning", "grid", env__map="map.txt", total_steps=10_000)
    Path("map.txt").write_text("S.G.")
    assert dqn.evaluate(run.dir).exact_return == pytest.approx(0.88)
    assert dqn.evaluate(run.dir, env={"map": "map.txt"}).exact_return == pytest.approx(0.92)
