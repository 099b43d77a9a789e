total_steps: 400_000
num_envs: 32
agent:
  hidden_sizes: [64, 64]
  layer_norm: true
  # With a lower gamma, hovering has the same value as landing.
  gamma: 0.997
  n_steps: 8
  learning_rate: 4e-3
  buffer_size: 50_000
  update_interval: 32
  target_update_interval: 256
