"""The DataFrame that `compare` returns, with one row for each group of runs."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from dqn.comparison.grouping import EnvSection, RunGroup
from dqn.comparison.notes import get_gamma
from dqn.comparison.run_results import Q_ERROR_CURVE, RunResult
from dqn.comparison.statistics import compute_censored_median, estimate_iqm, estimate_mean

# The random and the human score of 57 games, as listed in DeepMind's DQN Zoo.
ATARI_SCORES_FILE = Path(__file__).with_name("atari_scores.csv")


def build_results_table(sections: list[EnvSection]) -> pd.DataFrame:
    """Return the statistics of every group. A value that does not apply to a group is NaN."""
    rows = [_build_row(section.label, group) for section in sections for group in section.groups]
    return pd.DataFrame(rows)


def _build_row(env_label: str, group: RunGroup) -> dict[str, object]:
    mean = estimate_mean(group.final_returns)
    iqm = estimate_iqm(group.final_returns)
    optimal_return = group.collect_metric("optimal_return").mean()
    steps_to_optimal = group.collect_metric("steps_to_optimal")
    optimal_seed_count = np.nan if np.isnan(optimal_return) else np.isfinite(steps_to_optimal).sum()
    return {
        "environment": env_label,
        "label": group.label,
        "agent": group.runs[0].settings["agent.name"],
        "seeds": len(group.runs),
        "steps": round(group.collect_metric("steps").mean()),
        "mean": mean.value,
        "mean_low": mean.low,
        "mean_high": mean.high,
        "iqm": iqm.value,
        "iqm_low": iqm.low,
        "iqm_high": iqm.high,
        "optimal_return": optimal_return,
        "regret": round(optimal_return - mean.value, 8) + 0.0,  # the addition turns -0.0 into 0.0
        "q_error": np.mean([_get_final_q_error(run) for run in group.runs]),
        "seeds_optimal": optimal_seed_count,
        "steps_to_optimal": compute_censored_median(steps_to_optimal),
        "seconds_to_optimal": compute_censored_median(group.collect_metric("seconds_to_optimal")),
        "train_seconds": np.median(group.collect_metric("train_seconds")),
        "parameters": group.collect_metric("parameters").mean(),
        "memory_mb": group.collect_metric("memory_bytes").mean() / 1e6,
        "human_normalized": _normalize_atari_score(mean.value, group.runs[0].atari_game),
        "success_rate": group.collect_metric("eval_success_rate").mean(),
        "unfinished_episodes": np.nansum(group.collect_metric("eval_unfinished")),
        "gamma": get_gamma(group),
    }


def _get_final_q_error(run: RunResult) -> float:
    return run.curves[Q_ERROR_CURVE].values[-1] if Q_ERROR_CURVE in run.curves else np.nan


def _normalize_atari_score(score: float, game: str) -> float:
    """Return `score` on a scale from random (0) to human (1), or NaN for an unknown `game`."""
    random_score, human_score = _read_atari_scores().get(game, (np.nan, np.nan))
    return (score - random_score) / (human_score - random_score)


@cache
def _read_atari_scores() -> dict[str, tuple[float, float]]:
    rows = pd.read_csv(ATARI_SCORES_FILE).itertuples(index=False)
    return {row.game.replace("_", ""): (row.random, row.human) for row in rows}
