"""The `env` section of a config, with one settings class for each source of environments."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from dqn.core.fields import Scope, declare_setting
from dqn.envs.builtin.grid_map import CLIFF, START, parse_map, read_map_lines
from dqn.utils.errors import UsageError

# Matches every current or former Gymnasium id of an Atari game. Group 1 is the game's name.
ATARI_ID_PATTERN = r"(?:ale_py:)?(?:ALE/)?(\w+?)(?:NoFrameskip|Deterministic)?(?:-v[045])?"

DEFAULT_EXIT_REWARDS = {"G": 1.0, "X": -1.0}
MIN_DEFAULT_GRID_TIME_LIMIT = 1000


def _declare_reference_gamma(default: float) -> Any:
    doc = "discount factor that defines the optimal policy, for all agents"
    return declare_setting(default, doc, at_least=0, at_most=1)


@dataclass(frozen=True)
class GymSettings:
    """Any Gymnasium environment with a finite set of actions."""

    id: str | None = declare_setting(None, "Gymnasium id, or module:id to import the module first")
    kwargs: dict[str, Any] = declare_setting(
        {}, "arguments of gymnasium.make, as env.kwargs.NAME=VALUE"
    )
    wrappers: tuple[str, ...] = declare_setting(
        (), "wrapper classes, innermost first, as [module:Class,...]"
    )
    observation_keys: tuple[str, ...] | None = declare_setting(
        None, "the keys of a Dict observation that the agent sees; null is all"
    )
    frame_stack: int = declare_setting(
        1, "consecutive observations that the agent sees, oldest first", at_least=1, at_most=256
    )
    channel_axis: Literal["first", "last"] | None = declare_setting(
        None, "position of the channels in images, first or last; null infers it from the shape"
    )
    reset_options: dict[str, Any] = declare_setting(
        {}, "the options argument of every reset, as env.reset_options.NAME=VALUE"
    )
    action_masks: bool = declare_setting(
        False, "allow only the actions in info['action_mask'] or in the method action_masks()"
    )
    workers: int = declare_setting(
        0,
        "subprocesses that step the environments; 0 steps them in the main process",
        at_least=0,
        at_most=1024,
        scope=Scope.EXECUTION,
    )
    reference_gamma: float = _declare_reference_gamma(0.99)


@dataclass(frozen=True)
class AtariSettings:
    """An Arcade Learning Environment game. An episode spans all lives; rewards are unclipped."""

    game: str = declare_setting("pong", "name of the game, such as breakout or ms_pacman")
    frame_size: int = declare_setting(
        84, "height and width of the grayscale frames, in pixels", at_least=8, at_most=210
    )
    frame_skip: int = declare_setting(4, "emulator frames per step", at_least=1, at_most=60)
    frame_stack: int = declare_setting(4, "frames per observation", at_least=1, at_most=32)
    repeat_action_probability: float = declare_setting(
        0.25,
        "probability that a frame repeats the previous action (sticky actions)",
        at_least=0,
        at_most=1,
    )
    noop_max: int = declare_setting(
        0, "upper bound on the no-op frames after a reset", at_least=0, at_most=10_000
    )
    fire_on_reset: bool = declare_setting(False, "press FIRE after each reset")
    standard_resets: bool = declare_setting(
        False,
        "1 to noop_max no-ops, FIRE held for 4 frames and varied start states in evaluation; "
        "false is ale-py's own reset",
    )
    full_action_space: bool = declare_setting(
        False, "use all 18 actions instead of the game's minimal action set"
    )
    max_frames: int = declare_setting(
        108_000, "frames after which an episode is truncated", at_least=100, at_most=10**9
    )


@dataclass(frozen=True)
class GridSettings:
    """A grid world. The map is read into `layout` once, so a saved run does not need its file."""

    map: str | None = declare_setting(None, "text file with the map", replaces=("layout",))
    layout: tuple[str, ...] | None = declare_setting(
        None, "rows of the map, instead of a file", replaces=("map",)
    )
    exits: dict[str, float] = declare_setting(
        {}, "reward of each exit, by symbol; the defaults are G: 1 and X: -1"
    )
    step_cost: float = declare_setting(0.04, "cost of every step", at_least=0)
    cliff_cost: float = declare_setting(
        4.0, "additional cost of entering a cliff, which terminates the episode"
    )
    slip: float = declare_setting(
        0.0, "probability of moving perpendicular to the action", at_least=0, at_most=1
    )
    time_limit: int | None = declare_setting(
        None, "maximum steps per episode; null is max(1000, 2 * cell count)", at_least=1
    )
    reference_gamma: float = _declare_reference_gamma(1.0)

    def __post_init__(self) -> None:
        exits = DEFAULT_EXIT_REWARDS | {
            str(symbol).upper(): reward for symbol, reward in self.exits.items()
        }
        for symbol in exits:
            if not re.fullmatch("[A-Z0-9]", symbol) or symbol in (START, CLIFF):
                raise UsageError(
                    f"A key of env.exits must be one letter or digit other than {START} and "
                    f"{CLIFF}, not {symbol!r}."
                )
        layout = parse_map(self._read_lines(), exits, source=self.map or "env.layout")
        cell_count = len(layout) * len(layout[0])
        time_limit = self.time_limit or max(MIN_DEFAULT_GRID_TIME_LIMIT, 2 * cell_count)
        object.__setattr__(self, "exits", exits)
        object.__setattr__(self, "layout", layout)
        object.__setattr__(self, "time_limit", time_limit)

    def _read_lines(self) -> list[str]:
        if self.layout:
            return "\n".join(self.layout).split("\n")  # an item may contain several rows
        if self.map:
            return read_map_lines(self.map)
        raise UsageError("env=grid needs a map, such as env.map=my_maze.txt.")


EnvSettings = GymSettings | AtariSettings | GridSettings
