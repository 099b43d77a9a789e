"""Evaluating an agent's greedy policy, and playing back its episodes."""
