about: Acrobot-v1, a double pendulum to swing up
source: gymnasium
defaults:
  env: {id: Acrobot-v1}
