total_steps: 1_000_000
num_envs: 64
agent:
  gamma: 0.997
  bins: [5, 7, 10, 10]
  bin_ranges: [[-2.4, 2.4], [-2, 2], [-0.21, 0.21], [-2, 2]]
