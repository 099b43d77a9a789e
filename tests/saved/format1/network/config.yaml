agent:
  name: fast_dqn
  algorithm: dqn
  gamma: 0.99
  learning_rate: 0.01
  learning_rate_decay: 1.0
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.4
  exploration_fraction: 0.2
  exploration_decay: null
  epsilon: null
  temperature: null
  batch_size: 512
  buffer_size: 100000
  learning_starts: 5000
  update_interval: 128.0
  target_update_interval: 640
  tau: 1.0
  loss: squared
  max_grad_norm: null
  adam_eps: 1.0e-08
  clip_rewards: false
  double: true
  dueling: true
  n_steps: 1
  hidden_sizes:
  - 8
  layer_norm: false
  convolutions:
  - - 32
    - 8
    - 4
  - - 64
    - 4
    - 2
  - - 64
    - 3
    - 1
  subtract_background: false
  pixel_scale: 255.0
  precision: auto
  spare_cores: 0
  cuda_graphs: false
env:
  name: frozenlake
  source: gymnasium
  id: FrozenLake-v1
  kwargs: {}
  reference_gamma: 0.99
seed: 0
total_steps: 100000
total_episodes: null
num_envs: 128
device: auto
run_dir: fx
log_interval: null
progress: false
pictures: false
record: null
eval:
  episodes: 100
  interval: null
  epsilon: 0.0
  max_steps: null
