"""The `callback` argument of `train`, which sweeps use to stop runs early."""

import pytest

import dqn
from tests.helpers import have_equal_weights, read_curve


def test_callback_receives_every_log_step_and_can_stop_run(train):
    returns_by_step = {}

    def stop_at_positive_return(log_step):
        returns_by_step[log_step.steps] = log_step.metrics["exact/return"]
        if log_step.metrics["exact/return"] > 0:
            log_step.stop()

    run = train("q_learning", "taxi", callback=stop_at_positive_return, log_interval=25_600)
    last_step = list(returns_by_step)[-1]
    assert returns_by_step == read_curve(run, "exact/return")
    assert len(returns_by_step) > 2
    assert run.summary["stopped_early"]
    assert run.summary["steps"] == last_step < 10**6
    assert read_curve(run, "eval/mean_reward") == {last_step: run.summary["eval_return"]}

    # Resuming continues a stopped run only with an explicit budget.
    assert dqn.train(resume=run.dir).summary == run.summary
    uninterrupted_run = train("q_learning", "taxi", log_interval=25_600)
    total_steps = uninterrupted_run.agent.context.total_steps
    resumed_run = dqn.train(resume=run.dir, total_steps=total_steps)
    assert have_equal_weights(resumed_run.agent, uninterrupted_run.agent)


def test_exception_in_callback_saves_checkpoint_at_current_step(train):
    with pytest.raises(ZeroDivisionError, match="from step 40,960"):
        train("q_learning", "taxi", log_interval=40_960, callback=lambda log_step: 1 / 0)
