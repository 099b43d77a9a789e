"""Value-based reinforcement learning, from a Q-table on Taxi to a DQN on Atari."""

import lazy_loader

__version__ = "0.1.0"

# __init__.pyi lists the public names. Each is imported on first use, so that `dqn --help` does not
# wait for NumPy, Numba or torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
