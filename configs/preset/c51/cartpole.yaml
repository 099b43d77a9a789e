total_steps: 300_000
agent:
  learning_rate: 6e-3
  target_update_interval: 512  # the bounded support keeps the Q-values from diverging
