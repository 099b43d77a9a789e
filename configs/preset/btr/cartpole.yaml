total_steps: 300_000
num_envs: 64
agent:
  hidden_sizes: [64, 32]
  gamma: 0.997
  learning_rate: 5e-3
  max_grad_norm: null
  update_interval: 64
  buffer_size: 300_000
  num_quantiles: 2
  acting_quantiles: 1
  kappa: 100  # a termination is a rare, large TD error, which a small kappa underweights
  exploration_fraction: 0.05
  exploration_final_eps: 0.2
