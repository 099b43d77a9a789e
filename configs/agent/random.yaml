about: uniformly random actions, as a baseline
algorithm: random
defaults:
  total_steps: 100_000
  num_envs: 16
