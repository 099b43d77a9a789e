about: SARSA(lambda), with replacing eligibility traces
extends: sarsa
defaults:
  agent: {trace_decay: 0.6}
