about: DQN as published (Mnih et al., 2015, "Human-level control through deep reinforcement learning")
extends: dqn
atari:
  total_steps: 50_000_000
  agent:
    optimizer: nature_rmsprop
    learning_rate: 2.5e-4
    rmsprop_eps: 1e-5
    max_grad_norm: null
    buffer_size: 1_000_000
    learning_starts: 50_000
    target_update_interval: 10_000
    exploration_steps: 1_000_000
    exploration_final_eps: 0.1
    terminal_on_life_loss: true
