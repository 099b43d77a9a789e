about: double DQN with prioritized replay (Schaul et al., 2016, "Prioritized experience replay")
extends: double_dqn
defaults:
  agent: {prioritized: true}
atari:
  agent:
    learning_rate: 6.25e-5
    rmsprop_eps: 6.1e-7
