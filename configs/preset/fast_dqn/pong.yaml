total_steps: 400_000
eval: {interval: 400_000}
env: {frame_size: 36}
agent:
  convolutions: [[32, 4, 4], [32, 3, 1]]
  dueling: false
  # Without C51 and prioritized replay, many seeds converge to long rallies and never score.
  head: c51
  num_atoms: 21
  v_min: -1.5
  v_max: 1.5
  munchausen: false
  n_steps: 8
  learning_rate: 1e-3
  batch_size: 128
  update_interval: 32
  buffer_size: 50_000
  exploration: null
  exploration_fraction: 0.08
  exploration_final_eps: 0.02 # a good policy repeats one rally, and forgets others without this
  spare_cores: 1
