"""The step limit at which evaluation stops an episode that the environment has not ended."""

from dqn.config.schema import EvalSettings
from dqn.envs.spec import DEFAULT_HORIZON, EnvSpec

# If no training episode has ended, one probe episode with this step limit measures the length.
PROBE_STEP_LIMIT = 10_000
# The limit is a multiple of the longest episode's length, since a greedy episode may be longer. A
# looping policy runs to the limit, so the larger factor applies only up to PROBE_STEP_LIMIT steps.
SHORT_EPISODE_FACTOR = 10
LONG_EPISODE_FACTOR = 2


def has_fixed_step_limit(settings: EvalSettings, env_spec: EnvSpec) -> bool:
    """Return whether `max_steps`, a time limit or a transition model determines the limit."""
    return bool(settings.max_steps or env_spec.time_limit or env_spec.model is not None)


def select_step_limit(settings: EvalSettings, env_spec: EnvSpec, longest_episode: int) -> int:
    """Return the step limit, given the length of the longest episode that has ended, or 0."""
    if has_fixed_step_limit(settings, env_spec):
        return settings.max_steps or env_spec.horizon
    return max(
        DEFAULT_HORIZON,
        min(SHORT_EPISODE_FACTOR * longest_episode, PROBE_STEP_LIMIT),
        LONG_EPISODE_FACTOR * longest_episode,
    )
