# The settings of Example 6.6 in Sutton and Barto (2018).
total_episodes: 500
num_envs: 1
agent:
  gamma: 1.0
  learning_rate: 0.5
  learning_rate_decay: 0.0
  exploration_initial_eps: 0.1
  exploration_final_eps: 0.1
