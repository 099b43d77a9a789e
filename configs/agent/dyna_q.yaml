about: Dyna-Q, Q-learning that also plans with a learned model (Sutton, 1990)
extends: q_learning
defaults:
  agent: {planning_steps: 20}
  total_steps: 1_000_000
by_observation:
  vector: {total_steps: 500_000}
