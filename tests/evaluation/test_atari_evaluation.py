import numpy as np

import dqn
from dqn.envs.atari import AtariEnvs, IndependentAtariEnvs
from dqn.evaluation.greedy_policy import GreedyPolicy


def test_finished_games_stop_stepping_without_affecting_the_others(train, monkeypatch):
    run = train("random", "ALE/Breakout-v5", total_steps=1, num_envs=1, eval__episodes=1)

    def evaluate_fixed_actions():
        # Every row gets the same action, so a game does not depend on which others are running.
        actions = iter(np.random.default_rng(0).integers(4, size=9999))
        monkeypatch.setattr(
            GreedyPolicy, "act", lambda self, batch, masks: np.full(len(batch), next(actions))
        )
        return dqn.evaluate(run.dir, eval={"episodes": 4})

    steps = []
    step_wait = AtariEnvs.step_wait
    monkeypatch.setattr(AtariEnvs, "step_wait", lambda self: steps.append(1) or step_wait(self))
    actual = evaluate_fixed_actions()
    assert len(steps) == actual.lengths.sum() < 4 * actual.lengths.max()

    monkeypatch.setattr(IndependentAtariEnvs, "select_envs", lambda self, active_mask: False)
    expected = evaluate_fixed_actions()
    assert np.array_equal([actual.returns, actual.lengths], [expected.returns, expected.lengths])
