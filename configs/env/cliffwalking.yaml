about: CliffWalking-v1, 48 states with a known model
source: gymnasium
defaults:
  env: {id: CliffWalking-v1}
  eval: {episodes: 100}
