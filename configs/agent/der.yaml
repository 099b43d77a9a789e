about: data-efficient Rainbow (van Hasselt et al., 2019, "When to use parametric models in RL?")
extends: rainbow
by_observation:
  discrete:
    agent: {n_steps: 5}  # a higher n converges to the first route that is found
  vector:
    agent: {n_steps: 20, exploration_final_eps: 0}  # random actions bias n-step returns
  small_image:
    agent: {n_steps: 20}
  image:
    agent: {torso: data_efficient, hidden_sizes: [256], n_steps: 10}  # Dopamine's n
atari:
  total_steps: 100_000
  num_envs: 1
  agent:
    learning_rate: 1e-4
    noisy_scale: 0.1
    learning_starts: 1600
    update_interval: 1
    target_update_interval: 2000
    # As in Dopamine, epsilon is 0.01 from the first update on. With noise alone, games stall.
    exploration_initial_eps: 1
    exploration_final_eps: 0.01
    exploration_steps: 1600
