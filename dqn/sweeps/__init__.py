"""Training a grid of runs in parallel, on the local machine or on a cluster."""
