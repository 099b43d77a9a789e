"""Fast paths for training. The rest of the package uses only `selection`."""
