about: FrozenLake-v1, 16 states with stochastic transitions and a known model
source: gymnasium
defaults:
  env: {id: FrozenLake-v1}
  eval: {episodes: 100}
