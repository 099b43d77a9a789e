"""The baseline for tabular agents: the Q-learning loop of a typical tutorial, as a script."""

import json
import sys
from time import perf_counter

import gymnasium as gym
import numpy as np


def train_q_learning(seed: int, episodes: int = 10_000) -> dict[str, float]:
    """Train on Taxi, and return `steps` and `train_seconds`."""
    alpha = 0.1
    gamma = 0.99
    epsilon = 0.1
    env = gym.make("Taxi-v4")
    generator = np.random.default_rng(seed)
    q_table = np.zeros((500, 6))
    env.reset(seed=seed)
    steps = 0
    start_time = perf_counter()
    for _ in range(episodes):
        state, _ = env.reset()
        done = False
        while not done:
            is_random = generator.random() < epsilon
            action = generator.integers(6) if is_random else q_table[state].argmax()
            next_state, reward, terminated, truncated, _ = env.step(action)
            target = float(reward) + gamma * q_table[next_state].max() * (not terminated)
            q_table[state, action] += alpha * (target - q_table[state, action])
            state = next_state
            done = terminated or truncated
            steps += 1
    return {"steps": steps, "train_seconds": perf_counter() - start_time}


if __name__ == "__main__":
    print(json.dumps(train_q_learning(seed=int(sys.argv[1]))))
