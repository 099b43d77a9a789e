"""Agents that store their Q-values in a table."""
