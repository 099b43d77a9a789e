"""DQN and PQN, the agents with a neural network."""
