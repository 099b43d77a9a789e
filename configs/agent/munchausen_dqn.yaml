about: M-DQN (Vieillard et al., 2020, "Munchausen reinforcement learning")
extends: dqn_nature
defaults:
  agent: {munchausen: true}
atari:
  agent:
    optimizer: adam
    learning_rate: 5e-5
    adam_eps: 3.125e-4
    learning_starts: 20_000
    target_update_interval: 8000
    exploration_steps: 250_000
    exploration_final_eps: 0.01
    terminal_on_life_loss: false
