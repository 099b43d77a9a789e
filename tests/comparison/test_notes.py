"""The discount factors, ties and explanations that accompany a section's table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dqn
from dqn.comparison.grouping import group_runs
from dqn.comparison.notes import GAMMA_NOTE, ON_POLICY_NOTE, format_chart_label, list_notes
from dqn.comparison.run_results import read_run_results
from dqn.config.resolve import resolve_config
from dqn.mdp.exact_evaluation import ExactEvaluator
from dqn.mdp.solvers import compute_backup
from tests.comparison.helpers import write_fake_run
from tests.helpers import FINAL_LOG_ONLY


def write_run(name, final_return, **overrides):
    """Write a run of the agent `name` that has logged a Q-value error."""
    directory = write_fake_run(name, final_return, agent__name=name, **overrides)
    with (directory / "curves.csv").open("a") as file:
        file.write("20,2,exact/q_abs_error,1\n")


def read_section():
    results, _ = read_run_results([Path("runs")])
    [section], _ = group_runs(results)
    return section


def test_differing_gammas_are_shown_in_tables_and_chart_labels(capsys):
    write_run("table", 3, agent__gamma=0.9995)
    write_run("network", 2, agent__gamma=0.9)
    write_run("random", 1)
    dqn.compare("runs", ["table.md", "table.csv"], show=True)

    assert pd.read_csv("table.csv")["gamma"].fillna(-1).tolist() == [0.9995, 0.9, -1]
    markdown = Path("table.md").read_text()
    assert "| Agent | Seeds | Discount (gamma) | Mean return |" in markdown
    assert "| table | 1 | 0.9995 | 3 |" in markdown
    terminal_rows = [line.split()[:3] for line in capsys.readouterr().out.splitlines()[2:5]]
    assert terminal_rows == [
        ["Agent", "Seeds", "(gamma)"],
        ["table", "1", "0.9995"],
        ["network", "1", "0.9"],
    ]
    section = read_section()
    labels = [format_chart_label(section, group) for group in section.groups]
    assert labels == ["table gamma=0.9995", "network gamma=0.9", "random"]
    assert list_notes(section) == [GAMMA_NOTE]


def test_shared_gamma_is_not_printed():
    write_run("table", 3, agent__gamma=0.9)
    write_run("network", 2, agent__gamma=0.9)
    write_run("random", 1)
    dqn.compare("runs", "table.md")
    assert "gamma" not in Path("table.md").read_text()


def test_equal_returns_are_reported_as_ties():
    for name, final_return in {"a": 2, "<b>": 2, "c": 2.001}.items():
        write_run(name, final_return)
    assert list_notes(read_section()) == ["Tie: <b> and a have the same mean return, 2."]
    dqn.compare("runs", "report.html")
    page = Path("report.html").read_text()
    assert "Tie: &lt;b&gt; and a have" in page
    assert page.count("<td>tie</td>") == 2


def test_only_on_policy_rows_get_the_explanation_of_their_error():
    for index, bootstrap in enumerate(("max", "expected", "sarsa")):
        write_run(bootstrap, index, agent__bootstrap=bootstrap)
    assert list_notes(read_section()) == [ON_POLICY_NOTE.format(labels="sarsa and expected")]


def test_sarsa_error_on_taxi_is_due_to_outdated_values_of_non_greedy_actions(train):
    agent = train("sarsa", "taxi", eval__episodes=1, **FINAL_LOG_ONLY).agent
    _, env_spec = resolve_config({"env": "taxi"})
    evaluator = ExactEvaluator(agent, env_spec.model, env_spec.horizon, 1.0)
    q_star, states = evaluator.fixed_point_q_values, evaluator.reachable_states
    epsilon, on_policy_q = agent.settings.exploration_final_eps, q_star
    for _ in range(100):
        values = (1 - epsilon) * on_policy_q.max(axis=1) + epsilon * on_policy_q.mean(axis=1)
        on_policy_q = compute_backup(env_spec.model, values, agent.settings.gamma)

    deficits = (q_star - agent.table)[states]
    is_greedy = np.eye(6, dtype=bool)[agent.table[states].argmax(axis=1)]
    assert evaluator.compute_exact_return() == pytest.approx(7.93, abs=0.05)
    assert deficits[~is_greedy].mean() > 10 * np.abs(deficits[is_greedy]).mean()
    assert deficits.mean() > 10 * (q_star - on_policy_q)[states].mean()
