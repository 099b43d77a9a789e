about: Watkins's Q(lambda), with replacing eligibility traces
extends: q_learning
defaults:
  agent: {trace_decay: 0.8}
