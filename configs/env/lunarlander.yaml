about: LunarLander-v3, a spacecraft to land (needs the box2d extra)
source: gymnasium
defaults:
  env: {id: LunarLander-v3}
