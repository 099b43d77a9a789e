about: Expected SARSA, whose target averages over the next action (van Seijen et al., 2009)
extends: sarsa
defaults:
  agent: {bootstrap: expected}
