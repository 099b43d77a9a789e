total_steps: 500_000
agent:
  gamma: 1.0
  learning_rate: 1.0
  learning_rate_decay: 0.0
  visit_exponent: 0.9
