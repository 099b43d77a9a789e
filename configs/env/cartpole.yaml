about: CartPole-v1, a pole to balance, with a 4-dimensional observation
source: gymnasium
defaults:
  env: {id: CartPole-v1}
