about: any Gymnasium environment with finite actions, by env.id
source: gymnasium
defaults:
  env: {}
