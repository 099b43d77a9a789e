total_steps: 200_000
num_envs: 64
agent:
  hidden_sizes: [64, 64]
  gamma: 0.997
  learning_rate: 1e-2
  max_grad_norm: null
  update_interval: 64
  buffer_size: 50_000
  exploration_fraction: 0.3
