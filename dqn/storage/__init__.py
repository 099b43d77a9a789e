"""The files of a run: its directory, policies, checkpoints and summary."""
