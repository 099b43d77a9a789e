about: the optimal policy, computed from the model, as a baseline
algorithm: value_iteration
defaults:
  total_steps: 1
