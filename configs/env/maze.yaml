about: a grid of 30 cells with walls, and exits that reward +1 and -1
source: grid
defaults:
  env:
    layout:
      - "...#.G"
      - ".#...X"
      - ".#.#.."
      - "...#.#"
      - "S....."
