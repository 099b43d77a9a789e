about: BTR (Clark et al., 2025, "Beyond the Rainbow")
extends: dqn
defaults:
  agent:
    head: iqn
    num_quantiles: 8
    acting_quantiles: 8
    munchausen: true
    dueling: true
    noisy: true
    prioritized: true
    priority_exponent: 0.2
    n_steps: 3
by_observation:
  discrete:
    agent:
      exploration_fraction: 0.8
      exploration_final_eps: 0  # random actions bias n-step returns
      noisy_scale: 0.1
  vector:
    agent: {noisy_scale: 0.1}
  image:
    agent:
      torso: impala
      impala_width: 2
      impala_pool: 6
      spectral_norm: true
      quantile_priority: td_error
      importance_exponent: 0.2
      anneal_importance: false
      munchausen_network: online
atari:
  total_steps: 50_000_000
  num_envs: 64
  agent:
    gamma: 0.997
    adam_eps: 1.953e-5
    batch_size: 256
    update_interval: 64
    buffer_size: 1_048_576
    learning_starts: 200_000
    target_update_interval: 32_000
    exploration_time_constant: 2_000_000
