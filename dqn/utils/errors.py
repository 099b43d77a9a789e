"""The errors that are reported to users as a message, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UsageError(ValueError):
    """An invalid argument, setting, file or component. The message names the cause."""


class DivergenceError(UsageError):
    """The loss or the Q-values are no longer finite, so the agent must not be saved."""


class LadderError(AssertionError):
    """An agent failed `check_agent`. The attribute `rung` is the name of the failed probe task."""

    def __init__(self, message: str, rung: str = "") -> None:
        super().__init__(message)
        self.rung = rung


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Turn a missing module into a `UsageError` that names the package `extra` to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"The module {error.name} is not installed. In the repository, run "
            f'pip install -e ".[{extra}]".'
        ) from error


def create_divergence_error(cause: str) -> DivergenceError:
    """Return the error for a diverged run. `cause` names the value that is not finite."""
    return DivergenceError(f"Training diverged: {cause}. Lower agent.learning_rate.")


def create_unknown_name_error(category: str, name: object, choices: Iterable[str]) -> UsageError:
    """Return an error that suggests the closest of `choices` to `name`, or lists them all."""
    choices_by_lower_case = {choice.lower(): choice for choice in choices}
    lower_case_name = str(name).lower()
    # A key that lacks only its section, such as gamma for agent.gamma, is the best match.
    matches = [choice for choice in choices_by_lower_case if choice.endswith(f".{lower_case_name}")]
    if not matches:
        matches = get_close_matches(lower_case_name, choices_by_lower_case, n=1)
    if matches:
        hint = f"Did you mean {choices_by_lower_case[matches[0]]!r}?"
    else:
        hint = f"Choose from: {', '.join(choices_by_lower_case.values())}."
    return UsageError(f"Unknown {category} {name!r}. {hint}")
