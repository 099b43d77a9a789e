about: tabular Q-learning (Watkins, 1989)
algorithm: td
defaults:
  total_steps: 4_000_000
  num_envs: 256
  agent:
    learning_rate: 0.2
    learning_rate_decay: 1.0
    exploration_final_eps: 0.2
    exploration_fraction: 0.5
by_observation:
  vector:
    total_steps: 500_000
    num_envs: 32
