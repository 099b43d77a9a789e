"""The built-in environments, and the models of Gymnasium's toy-text environments."""
