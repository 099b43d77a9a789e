total_steps: 200_000
