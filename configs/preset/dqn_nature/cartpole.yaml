total_steps: 400_000
num_envs: 64
agent:
  hidden_sizes: [64, 64]
  gamma: 0.997
  learning_rate: 1e-2
  max_grad_norm: null
  batch_size: 256
  update_interval: 64
  # With more frequent target updates, the Q-values diverge at this gamma.
  target_update_interval: 1024
  # Terminal transitions must stay in the replay buffer, or the network forgets their values.
  buffer_size: 400_000
  exploration_fraction: 0.05
  exploration_final_eps: 0.2
