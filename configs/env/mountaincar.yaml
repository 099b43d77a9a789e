about: MountainCar-v0, an underpowered car that must build momentum to climb a hill
source: gymnasium
defaults:
  env: {id: MountainCar-v0}
