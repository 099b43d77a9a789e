"""The terminal progress bar."""

import sys
from threading import RLock

from tqdm import tqdm


class ProgressBar(tqdm):
    """A tqdm bar with a thread lock.

    tqdm's default lock starts multiprocessing's resource tracker, which reports a leaked semaphore
    when a signal ends the process.
    """


ProgressBar.set_lock(RLock())


def get_refresh_interval() -> float:
    """Return the seconds between refreshes: short in a terminal, long in a log file."""
    return 0.2 if sys.stderr.isatty() else 10
