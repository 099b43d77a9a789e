agent:
  kappa: 100  # a termination is a rare, large TD error, which a small kappa underweights
