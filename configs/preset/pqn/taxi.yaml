total_steps: 800_000
agent: {gamma: 0.95, exploration_final_eps: 0.1}
