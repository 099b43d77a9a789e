"""Getting and setting the wrapper state of one Gymnasium environment."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dqn.core.wrapper_state import WrapperState
from dqn.envs.normalize_wrappers import (
    NormalizeWrappers,
    UnsupportedWrapperError,
    read_observation_normalization,
)
from dqn.envs.wrapper_attributes import WrapperAttributes
from dqn.envs.wrapper_stack import GymnasiumEnv


class EnvHandle:
    """Holds `env`. Create it before the first reset, to detect which attributes change later."""

    def __init__(self, env: GymnasiumEnv) -> None:
        self.env = env
        self.normalize_wrappers = NormalizeWrappers(env)
        self.attributes = WrapperAttributes(env)

    def get_wrapper_state(self) -> WrapperState:
        """Return the current state of the wrappers."""
        normalization = None
        with suppress(UnsupportedWrapperError):  # a new run rejects such wrappers at its start
            normalization = read_observation_normalization(self.env)
        statistics = self.normalize_wrappers.get_normalization_state()
        return WrapperState(statistics, self.attributes.get_changes(), normalization)

    def set_wrapper_state(self, state: WrapperState, frozen: bool) -> None:
        """Load `state`. If `frozen`, the Normalize wrappers stop updating their statistics."""
        self.normalize_wrappers.set_normalization_state(state.normalization_statistics)
        self.attributes.load(state.attributes)
        if frozen:
            self.normalize_wrappers.freeze()

    @contextmanager
    def preserve_wrapper_state(self) -> Iterator[None]:
        """Freeze the Normalize wrappers, and restore the custom ones when the context exits."""
        attributes = self.attributes.get_all()
        self.normalize_wrappers.freeze()
        try:
            yield
        finally:
            self.normalize_wrappers.unfreeze()
            self.attributes.load(attributes)
