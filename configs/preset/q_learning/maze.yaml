total_episodes: 100
num_envs: 1
agent:
  gamma: 1.0
  learning_rate: 0.5
  learning_rate_decay: 0.0
  exploration_initial_eps: 0.3
  exploration_decay: 0.97
  exploration_final_eps: 0.0
