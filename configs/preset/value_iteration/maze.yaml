total_steps: 13
agent: {slow_sweeps: 12}
