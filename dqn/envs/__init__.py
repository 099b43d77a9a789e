"""Adapters from each source of environments to the `VectorEnv` interface."""
