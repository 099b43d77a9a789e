total_steps: 600_000
agent: {exploration_fraction: 0.7, exploration_final_eps: 0}  # override the values in c51/taxi.yaml
