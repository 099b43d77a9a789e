"""Errors, files, processes and text formatting. Nothing here is specific to RL."""
