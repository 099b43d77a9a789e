"""Evaluating the greedy policy during a run."""

from dqn.evaluation.evaluator import Evaluator
from dqn.training.hooks.base import Hook
from dqn.training.trainer import Trainer


class EvaluationHook(Hook):
    """Adds the `exact/` metrics at each log step, and the `eval/` metrics when they are due."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator

    def on_measure(self, trainer: Trainer) -> None:
        state = trainer.state
        if exact_evaluator := self._evaluator.exact_evaluator:
            state.metrics |= exact_evaluator.compute_metrics()
            is_optimal = exact_evaluator.is_optimal(state.metrics["exact/return"])
            if is_optimal and state.steps_to_optimal is None:
                state.steps_to_optimal = trainer.agent.steps
                state.seconds_to_optimal = state.train_seconds
        if state.evaluation_pending or trainer.is_finished:
            state.evaluation_deferred = not trainer.are_envs_ready_to_suspend()
            if not state.evaluation_deferred:
                self._evaluate_policy(trainer)

    def on_final_measure(self, trainer: Trainer) -> None:
        if trainer.state.evaluation is None:
            self._evaluate_policy(trainer)

    def _evaluate_policy(self, trainer: Trainer) -> None:
        state = trainer.state
        wrapper_state = trainer.envs.get_wrapper_state()
        longest_episode = state.episode_statistics.longest_length
        with trainer.suspend_envs():
            evaluation = state.evaluation = self._evaluator.evaluate(wrapper_state, longest_episode)
        state.metrics["eval/mean_reward"] = evaluation.mean_return
        state.metrics["eval/mean_ep_length"] = float(evaluation.lengths.mean())
        if evaluation.success_rate is not None:
            state.metrics["eval/success_rate"] = evaluation.success_rate
