about: categorical DQN (Bellemare et al., 2017, "A distributional perspective on RL")
extends: dqn_nature
defaults:
  agent: {head: c51}
by_observation:
  discrete:
    agent: {num_atoms: 21}
  vector:
    agent: {num_atoms: 21}
atari:
  agent:
    optimizer: adam
    adam_eps: 3.125e-4
    max_grad_norm: 10
    v_min: -10
    v_max: 10
    exploration_final_eps: 0.01
