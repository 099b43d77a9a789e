agent:
  name: sarsa_lambda
  algorithm: td
  gamma: 0.99
  learning_rate: 0.2
  learning_rate_decay: 1.0
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.0
  exploration_fraction: 0.8
  exploration_steps: null
  exploration_decay: 0.97
  epsilon: null
  temperature: null
  exploration: null
  kwargs: {}
  visit_exponent: 0.6
  initial_value: 1.0
  bootstrap: sarsa
  trace_decay: 0.6
  planning_steps: 0
  bins: null
  bin_ranges: null
env:
  name: frozenlake
  source: gymnasium
  id: FrozenLake-v1
  kwargs:
    max_episode_steps: 5
  action_masks: false
  workers: 0
  reference_gamma: 0.99
seed: 0
total_steps: 320
total_episodes: null
num_envs: 4
device: cpu
run_dir: interrupted/sarsa_traces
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
