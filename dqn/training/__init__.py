"""Running the training loop, with its evaluations, logs and checkpoints."""
