"""A run overwrites neither another run nor any file outside its directory."""

from pathlib import Path

import pytest

import dqn


def test_runs_started_in_same_second_get_distinct_directories(train, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda _: "now")
    assert len({train("q_learning", "frozenlake", total_steps=100).dir for _ in range(3)}) == 3


def test_non_empty_run_directory_is_rejected(train):
    run = train("q_learning", "frozenlake", total_steps=100, run_dir="a")
    summary_text = (run.dir / "summary.json").read_text()
    with pytest.raises(dqn.UsageError, match="not empty"):
        train("q_learning", "frozenlake", total_steps=200, run_dir="a")
    assert (run.dir / "summary.json").read_text() == summary_text


def test_resume_does_not_write_through_symlinks(train):
    train("q_learning", "maze", run_dir="a", total_steps=10, pictures=True)
    Path("unrelated.txt").write_text("original")
    for file_name in (
        "curves.csv",
        "values.png",
        ".checkpoint.zip.partial",
        "events.out.tfevents.1.dqn",
    ):
        Path("a", file_name).unlink(missing_ok=True)
        Path("a", file_name).symlink_to("../unrelated.txt")
    dqn.train(resume="a", total_steps=20)
    assert Path("unrelated.txt").read_text() == "original"
