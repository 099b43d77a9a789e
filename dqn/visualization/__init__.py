"""Plots of Q-values, and the rendering of episodes as text, in a window or as video."""
