about: DrQ (Yarats et al., 2021, "Image augmentation is all you need")
extends: dqn
defaults:
  agent: {double: true, dueling: true, n_steps: 10}
by_observation:
  discrete:
    agent:
      # Random actions bias n-step returns, so epsilon must reach 0 and the buffer must evict them.
      exploration_final_eps: 0
      buffer_size: 60_000
      exploration_fraction: 0.6
  small_image:
    agent: {random_shift: 1}
  image:
    agent: {random_shift: 4}
atari:
  total_steps: 100_000
  num_envs: 1
  agent:
    adam_eps: 1.5e-4
    learning_starts: 1600
    update_interval: 1
    target_update_interval: 1
    exploration_steps: 5000
    exploration_final_eps: 0.1
    terminal_on_life_loss: true
