total_steps: 900_000
agent: {buffer_size: 60_000}
