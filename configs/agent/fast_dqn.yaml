about: a combination of DQN extensions, tuned for wall-clock time
extends: dqn
defaults:
  agent: {dueling: true}
by_observation:
  discrete:
    agent: {double: true}
  vector:
    agent: {double: true, n_steps: 3}
  small_image:
    agent: {double: true, n_steps: 3, layer_norm: true}
  image:
    total_steps: 1_000_000
    agent:
      torso: light
      hidden_sizes: [192]
      layer_norm: true
      subtract_background: true
      pixel_scale: 64
      n_steps: 3
      prioritized: true
      priority_exponent: 0.5
      loss: squared
      learning_rate: 7e-4
      adam_eps: 1e-5
      learning_rate_decay: 1.0
      max_grad_norm: null
      batch_size: 64
      update_interval: 16
      buffer_size: 200_000
      target_update_interval: 800
      learning_starts: 5000
      exploration_fraction: 0.04
atari:
  agent:
    munchausen: true
    gamma: 0.98
    terminal_on_life_loss: true
    exploration: persistent
