about: double DQN (van Hasselt et al., 2016, "Deep reinforcement learning with double Q-learning")
extends: dqn_nature
defaults:
  agent: {double: true}
atari:  # the paper's tuned version
  agent:
    target_update_interval: 30_000
    exploration_final_eps: 0.01
