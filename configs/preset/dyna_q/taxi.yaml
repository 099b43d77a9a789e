total_steps: 1_000_000
num_envs: 256
