total_steps: 900_000
agent: {learning_rate: 1.2e-3, exploration_final_eps: 0.2}
