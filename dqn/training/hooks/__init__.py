"""The hooks that a `Trainer` calls between steps, one per module."""
