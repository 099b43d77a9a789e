about: any Atari game, by env.game, under the standard protocol (sticky actions)
source: ale
defaults:
  env: {game: pong, standard_resets: true}
  eval: {episodes: 10, interval: 250_000}
