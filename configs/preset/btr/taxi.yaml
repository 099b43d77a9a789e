total_steps: 500_000
agent:
  hidden_sizes: [64]
  learning_rate: 1e-2
  num_quantiles: 2
  acting_quantiles: 1
  kappa: 30
  exploration_fraction: 0.8
  target_update_interval: 384
  exploration_final_eps: 0
