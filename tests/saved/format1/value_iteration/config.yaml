agent:
  name: value_iteration
  algorithm: value_iteration
  gamma: null
  slow_sweeps: 0
env:
  name: frozenlake
  source: gymnasium
  id: FrozenLake-v1
  kwargs: {}
  action_masks: false
  workers: 0
  reference_gamma: 0.99
seed: 0
total_steps: 320
total_episodes: null
num_envs: 4
device: auto
run_dir: value_iteration
checkpoints: true
checkpoint_seconds: null
log_interval: 320
progress: false
pictures: false
record: null
eval:
  episodes: 2
  interval: 320
  epsilon: 0.0
  max_steps: null
