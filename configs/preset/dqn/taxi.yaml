total_steps: 600_000
agent:
  learning_rate: 2.5e-3  # at gamma 0.99, a higher one makes the Q-values too noisy
  target_update_interval: 256
  exploration_fraction: 0.04
  exploration_final_eps: 0.3
