total_steps: 500_000
agent:
  hidden_sizes: [64]
  gamma: 0.95
  learning_rate: 1e-2
  batch_size: 256
  num_quantiles: 4
  acting_quantiles: 4
  kappa: 3
  target_update_interval: 384
  exploration_fraction: 0.1
  exploration_final_eps: 0.4
