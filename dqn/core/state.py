"""The interface through which built-in classes are saved in checkpoints.

The keys that `get_state` returns are part of the checkpoint format: changing one needs a migration
in `dqn.storage.migrations`. Attribute names are not part of the format.
"""

from typing import Any, Protocol

type State = dict[str, object]


class SavedState(Protocol):
    """Read access to what `get_state` returned when a checkpoint was written."""

    def __getitem__(self, key: str) -> Any:
        """Return the saved number, string, array, tensor or container of those as a new object."""

    def restore(self, key: str, destination: object) -> None:
        """Load the saved value into `destination` in place, so that it is never in memory twice.

        `destination` is an array or tensor of the saved shape, a random generator, a `Stateful`, a
        torch module, a list of those, or None if None was saved.
        """


class Stateful:
    """A class whose instances change during training and are saved in checkpoints.

    A checkpoint calls these methods on built-in classes only. The attributes that a user's subclass
    adds are saved by `dqn.storage.user_state`. To tell the two apart, a class that users extend
    declares each of its instance attributes with a class-level annotation.
    """

    def get_state(self) -> State:
        """Return everything that training changes, under literal keys and without copying it."""
        return {}

    def set_state(self, state: SavedState) -> None:
        """Load the values that `get_state` returned into this newly constructed object."""
