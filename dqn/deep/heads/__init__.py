"""Heads, which convert the outputs of a network to Q-values and losses."""
