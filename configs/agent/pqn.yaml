about: PQN, with no replay or target network (Gallici et al., 2025, "Simplifying deep TD learning")
algorithm: pqn
defaults:
  agent:
    optimizer: radam
    loss: squared
    layer_norm: true
    conv_layer_norm: true
    learning_rate_decay: 1.0
    normalize_observations: true
    normalize_values: true
by_observation:
  discrete:
    total_steps: 500_000
    num_envs: 128
    agent:
      hidden_sizes: [128]
      learning_rate: 1e-2
      rollout_steps: 1024
      batch_size: 256
      exploration_fraction: 0.5
  vector:
    total_steps: 300_000
    num_envs: 32
    agent:
      hidden_sizes: [128, 128]
      learning_rate: 3e-3
      rollout_steps: 1024
      batch_size: 128
      trace_decay: 0.65
      exploration_fraction: 0.2
  small_image:
    total_steps: 5_000_000
    num_envs: 128
    agent:
      hidden_sizes: [128]
      learning_rate: 5e-4
      batch_size: 128
  image:
    total_steps: 10_000_000
    num_envs: 128
    agent:
      hidden_sizes: [512]
      weight_init: he_normal
      learning_rate: 2.5e-4
      learning_rate_decay: 0.0
      batch_size: 128
      exploration_final_eps: 0.001
atari:
  total_steps: 50_000_000
  agent:
    clip_rewards: true
    terminal_on_life_loss: true
    normalize_observations: false
    normalize_values: false
