total_steps: 400_000
num_envs: 64
agent:
  hidden_sizes: [64, 64]
  gamma: 0.995
  n_steps: 10
  learning_rate: 3e-3
  batch_size: 256
  buffer_size: 400_000
  update_interval: 64
  target_update_interval: 2048
  exploration_final_eps: 0.15
