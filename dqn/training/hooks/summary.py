"""Writing summary.json at the end of a run."""

import platform
import sys
from collections.abc import Sequence
from typing import Any

import dqn
from dqn.core.capabilities import get_agent_info
from dqn.storage.provenance import Segment, list_change_steps
from dqn.storage.summary_file import write_summary
from dqn.training.hooks.base import Hook
from dqn.training.trainer import Trainer

REPORTED_LIBRARIES = ("numpy", "numba", "gymnasium", "ale_py", "torch")


class SummaryWriter(Hook):
    """Writes the summary. That marks the run as finished, so it follows `CheckpointManager`."""

    summary: dict[str, Any]  # available from `on_training_end` on

    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = segments

    def on_training_end(self, trainer: Trainer) -> None:
        agent, state = trainer.agent, trainer.state
        evaluation, first_segment = state.evaluation, self._segments[0]
        assert evaluation is not None
        agent_info = get_agent_info(agent)
        is_extended = agent.first_budget != trainer.config.run.budget
        results = {
            "steps": agent.steps,
            "updates": agent.updates,
            "episodes": trainer.episodes,
            "train_seconds": state.train_seconds,
            "save_seconds": state.save_seconds,
            "eval_return": evaluation.mean_return,
            "eval_episodes": len(evaluation.returns),
            "eval_capped": evaluation.capped,
            "eval_unfinished": evaluation.unfinished,
            "eval_max_steps": evaluation.max_steps,
            "eval_success_rate": evaluation.success_rate,
            "best_eval_return": state.best_return,
            "best_steps": state.best_steps,
            "final_below_best": state.is_worse_than_best(),
            "exact_return": evaluation.exact_return,
            "optimal_return": evaluation.optimal_return,
            "overestimation": state.metrics.get("exact/overestimation"),
            "seconds_to_optimal": state.seconds_to_optimal,
            "steps_to_optimal": state.steps_to_optimal,
            "parameters": agent_info.parameter_count,
            "memory_bytes": agent_info.memory_bytes,
            "stopped_early": state.stopped_early,
            "extended_from": list(agent.first_budget) if is_extended else None,
            "episodes_restarted_at": state.restart_steps,
            "code_changed_at": list_change_steps(self._segments),
            "factory": first_segment.factory,
            "factory_digest": first_segment.factory_digest,
            "device": agent_info.device_name,
            "versions": _get_versions(),
        }
        self.summary = write_summary(trainer.run_directory, results)


def _get_versions() -> dict[str, str]:
    """Return the versions of this package, of Python and of the libraries that the run loaded."""
    versions = {"dqn": dqn.__version__, "python": platform.python_version()}
    for name in REPORTED_LIBRARIES:
        if name in sys.modules:
            versions[name] = str(sys.modules[name].__version__)
    return versions
