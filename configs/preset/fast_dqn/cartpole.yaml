total_steps: 100_000
num_envs: 32
agent:
  hidden_sizes: [64, 64]
  # The cart takes hundreds of steps to drift off the track, so gamma must be high.
  gamma: 0.997
  n_steps: 15
  learning_rate: 1e-2
  buffer_size: 1_000_000  # a long run loses a good policy once it has no failures left to replay
  update_interval: 32
  target_update_interval: 256
  exploration_fraction: 0.5
