total_steps: 500_000
agent:
  target_update_interval: 1536  # the value stream diverges sooner than a non-dueling network
  buffer_size: 500_000
