about: Pong from pixels without sticky actions, as in the quick start
source: ale
defaults:
  env: {game: pong, repeat_action_probability: 0, noop_max: 30, standard_resets: true}
  eval: {episodes: 20, interval: 250_000}
