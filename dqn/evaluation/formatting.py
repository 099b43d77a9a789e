"""The terminal output of an evaluation."""

from dqn.evaluation.evaluator import Evaluation
from dqn.utils.formatting import format_count


def format_evaluation(evaluation: Evaluation) -> dict[str, str]:
    """Return a summary of `evaluation` as a dict from label to text, for `format_rows`."""
    returns = evaluation.returns
    episodes = format_count(len(returns), "episode")
    greedy_return = f"{returns.mean():.2f} (std {returns.std():.2f}) over {episodes}"
    if truncated_count := evaluation.capped - evaluation.unfinished:
        greedy_return += f"; {truncated_count:,} truncated by the environment"
    rows = {"Greedy return": greedy_return}
    if evaluation.unfinished:
        rows["Unfinished"] = (
            f"{evaluation.unfinished:,} of {episodes} had not ended after {evaluation.max_steps:,} "
            "steps, so their returns are incomplete; eval.max_steps sets that limit"
        )
    if evaluation.success_rate is not None:
        rows["Success rate"] = f"{evaluation.success_rate:.0%}"
    if evaluation.exact_return is not None:
        rows["Exact return"] = (
            f"{evaluation.exact_return:.4g} (optimal: {evaluation.optimal_return:.4g})"
        )
    return rows
