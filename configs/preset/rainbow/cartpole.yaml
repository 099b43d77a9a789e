agent:
  learning_rate: 1e-2
  hidden_sizes: [64, 32]
  batch_size: 128
  buffer_size: 100_000
  num_atoms: 21
  noisy_scale: 0.5
  exploration_initial_eps: 0
  exploration_final_eps: 0
