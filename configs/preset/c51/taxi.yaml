total_steps: 400_000
agent:
  hidden_sizes: [64]
  learning_rate: 1e-2
  num_atoms: 16
  # A random policy returns about -400, and a support that wide is too coarse for a good policy.
  v_min: -20
  v_max: 20
  target_update_interval: 384
  exploration_fraction: 0.1
  exploration_final_eps: 0.4
