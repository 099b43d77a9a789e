"""Importing this module registers MinAtar's games. MinAtar is GPL-3, so only benchmarks use it."""

from minatar.gym import register_envs

register_envs()
