"""Targets, the loss, optimizers and the reference learners, all in plain torch."""
