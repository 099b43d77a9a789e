about: Taxi-v4, 500 states with a known model
source: gymnasium
defaults:
  env: {id: Taxi-v4}
  eval: {episodes: 100}
