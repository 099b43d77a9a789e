about: double Q-learning, which avoids maximization bias (van Hasselt, 2010)
extends: q_learning
defaults:
  agent: {bootstrap: double}
