total_steps: 1_200_000
agent:
  learning_rate: 1e-2
  exploration_fraction: 0.6
  target_update_interval: 384
  exploration_final_eps: 0
