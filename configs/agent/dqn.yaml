about: DQN without extensions, with an MLP or the Nature CNN depending on the observations
algorithm: dqn
defaults:
  agent: {normalize_observations: true, normalize_values: true}
by_observation:
  discrete:
    total_steps: 500_000
    num_envs: 128
    agent:
      hidden_sizes: [128]
      loss: squared
      variance_weighting: true
      learning_rate: 1e-2
      learning_rate_decay: 1.0
      max_grad_norm: null
      batch_size: 512
      update_interval: 128
      target_update_interval: 640
      learning_starts: 5000
      exploration_fraction: 0.2
      exploration_final_eps: 0.4
  vector:
    total_steps: 200_000
    num_envs: 16
    agent:
      hidden_sizes: [128, 128]
      loss: squared
      learning_rate: 2e-3
      learning_rate_decay: 1.0
      batch_size: 128
      buffer_size: 30_000  # with older data, the final policy is often worse than earlier ones
      update_interval: 16
      target_update_interval: 512
      exploration_fraction: 0.2
  image:
    total_steps: 2_500_000
    num_envs: 32
    agent:
      hidden_sizes: [512]
      learning_rate: 1e-4
      learning_starts: 10_000
      exploration_final_eps: 0.01
  small_image:
    total_steps: 1_000_000
    num_envs: 32
    agent:
      hidden_sizes: [128]
      loss: squared
      learning_rate: 1e-3
      learning_rate_decay: 1.0
      batch_size: 128
      update_interval: 32
      target_update_interval: 2048
      learning_starts: 5000
      exploration_final_eps: 0.01
atari:
  agent: {clip_rewards: true, normalize_observations: false, normalize_values: false}
