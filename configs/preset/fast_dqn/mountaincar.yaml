total_steps: 250_000
num_envs: 32
agent:
  hidden_sizes: [64, 64]
  layer_norm: true
  n_steps: 3
  learning_rate: 5e-3
  buffer_size: 50_000
  update_interval: 32
  target_update_interval: 128
  # Independent random actions at each step never build enough momentum to reach the goal.
  exploration: persistent
  exploration_fraction: 0.3
  exploration_final_eps: 0.0
