about: two states on which Q-learning overestimates (Sutton and Barto, Example 6.7)
source: gymnasium
defaults:
  env: {id: "dqn.worlds:dqn/MaximizationBias-v0"}
  eval: {episodes: 100}
