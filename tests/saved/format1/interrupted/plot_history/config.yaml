agent:
  name: q_learning
  algorithm: td
  gamma: 1.0
  learning_rate: 0.5
  learning_rate_decay: 0.0
  exploration_initial_eps: 0.1
  exploration_final_eps: 0.1
  exploration_fraction: 0.5
  exploration_steps: null
  exploration_decay: null
  epsilon: null
  temperature: null
  exploration: null
  kwargs: {}
  visit_exponent: 0.0
  initial_value: 0.0
  bootstrap: max
  trace_decay: 0.0
  planning_steps: 0
  bins: null
  bin_ranges: null
env:
  name: cliff
  source: grid
  map: null
  layout:
  - '......'
  - '......'
  - SCCCCG
  exits:
    G: 0.0
    X: -1.0
  step_cost: 1.0
  cliff_cost: 100.0
  slip: 0.0
  time_limit: 1000
  reference_gamma: 1.0
seed: 0
total_steps: 320
total_episodes: null
num_envs: 4
device: cpu
run_dir: interrupted/plot_history
checkpoints: true
checkpoint_seconds: null
log_interval: 40
progress: false
pictures: true
record: null
eval:
  episodes: 2
  interval: 160
  epsilon: 0.0
  max_steps: null
