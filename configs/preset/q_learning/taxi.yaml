total_steps: 2_500_000
num_envs: 1024
