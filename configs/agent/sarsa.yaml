about: SARSA, on-policy TD control (Rummery and Niranjan, 1994)
extends: q_learning
defaults:
  agent:
    bootstrap: sarsa
    # An on-policy method approaches the optimal policy only as epsilon approaches 0.
    exploration_final_eps: 0.02
    exploration_fraction: 0.8
