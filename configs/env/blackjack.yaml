about: Blackjack-v1, whose observation is a tuple
source: gymnasium
defaults:
  env: {id: Blackjack-v1}
  eval: {episodes: 2000, interval: 500_000}
