about: QR-DQN (Dabney et al., 2018, "Distributional RL with quantile regression")
extends: dqn_nature
defaults:
  agent: {head: qr}
by_observation:
  discrete:
    agent: {num_quantiles: 8}
  vector:
    agent: {num_quantiles: 8}
atari:
  agent:
    optimizer: adam
    learning_rate: 5e-5
    adam_eps: 3.125e-4
    max_grad_norm: 10
    num_quantiles: 200
    exploration_final_eps: 0.01
