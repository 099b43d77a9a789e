agent:
  bins: [24]
  exploration_initial_eps: 0.1
  exploration_final_eps: 0.0
