about: six DQN extensions combined (Hessel et al., 2018, "Rainbow")
extends: c51
defaults:
  agent:
    double: true
    dueling: true
    prioritized: true
    priority_exponent: 0.5
    noisy: true
    n_steps: 3
by_observation:
  discrete:
    agent:
      # With one-hot states, noisy layers alone explore too little. Epsilon decays to 0,
      # because random actions bias n-step returns.
      exploration_fraction: 0.7
      exploration_final_eps: 0
      noisy_scale: 0.1
  vector:
    num_envs: 32
    agent:
      hidden_sizes: [64, 64]
      learning_rate: 5e-3
      update_interval: 32
      num_atoms: 51
      # With noise alone, some runs never try the best actions, so epsilon-greedy stays enabled.
      noisy_scale: 0.1
atari:
  agent:
    learning_rate: 6.25e-5
    adam_eps: 1.5e-4
    learning_starts: 20_000
    target_update_interval: 8000
    exploration_initial_eps: 0
    exploration_final_eps: 0
