about: a custom grid world, from the text file env.map
source: grid
defaults:
  env: {}
  eval: {episodes: 100}
