about: dueling double DQN (Wang et al., 2016, "Dueling network architectures for deep RL")
extends: double_dqn
defaults:
  agent: {dueling: true}
atari:
  agent:
    learning_rate: 6.25e-5
    max_grad_norm: 10
