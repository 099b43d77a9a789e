about: a 3 by 6 grid with a cliff, on which Q-learning and SARSA learn different paths
source: grid
defaults:
  env:
    layout:
      - "......"
      - "......"
      - "SCCCCG"
    step_cost: 1
    cliff_cost: 100
    exits: {G: 0}
