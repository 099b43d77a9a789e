total_steps: 500_000
num_envs: 64
agent:
  hidden_sizes: [64, 64]
  gamma: 0.997
  learning_rate: 3e-3
  batch_size: 256
  trace_decay: 0.95
