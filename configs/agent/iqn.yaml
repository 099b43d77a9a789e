about: IQN (Dabney et al., 2018, "Implicit quantile networks for distributional RL")
extends: qr_dqn
defaults:
  agent: {head: iqn, num_quantiles: 8, acting_quantiles: 8}
atari:
  agent: {num_quantiles: 64, acting_quantiles: 32, max_grad_norm: null}
