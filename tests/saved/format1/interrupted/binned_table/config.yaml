agent:
  name: sarsa
  algorithm: td
  gamma: 0.997
  learning_rate: 0.2
  learning_rate_decay: 1.0
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.02
  exploration_fraction: 0.8
  exploration_steps: null
  exploration_decay: null
  epsilon: null
  temperature: null
  exploration: null
  kwargs: {}
  visit_exponent: 0.0
  initial_value: 0.0
  bootstrap: sarsa
  trace_decay: 0.0
  planning_steps: 0
  bins:
  - 2
  - 2
  - 4
  - 4
  bin_ranges:
  - - -2.4
    - 2.4
  - - -2.0
    - 2.0
  - - -0.21
    - 0.21
  - - -2.0
    - 2.0
env:
  name: cartpole
  source: gymnasium
  id: CartPole-v1
  kwargs: {}
  action_masks: false
  workers: 0
  reference_gamma: 0.99
seed: 0
total_steps: 320
total_episodes: null
num_envs: 4
device: cpu
run_dir: interrupted/binned_table
checkpoints: true
checkpoint_seconds: null
log_interval: 80
progress: false
pictures: false
record: null
eval:
  episodes: 2
  interval: 160
  epsilon: 0.0
  max_steps: null
