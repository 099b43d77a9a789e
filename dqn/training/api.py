"""The entry point of training. Invalid keys are reported before the slow imports."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dqn.config.resolve import resolve_config
from dqn.training.raw_config import load_raw_config
from dqn.utils.errors import UsageError

if TYPE_CHECKING:
    from dqn.core.agent import Agent
    from dqn.envs.spec import EnvOrFactory
    from dqn.training.hooks.callback import Callback
    from dqn.training.run import Run


def train(
    agent: "str | type[Agent] | Mapping[str, Any] | None" = None,
    env: "str | EnvOrFactory | Mapping[str, Any] | None" = None,
    *,
    callback: "Callback | None" = None,
    **overrides: Any,
) -> "Run":
    """Train an agent and save it in a run directory, or resume a run. Returns a `Run`.

    The working directory, global random generators and signal handlers are left as they were.

    Args:
        agent: A name, a subclass of `Agent`, or a dict of `agent.*` keys, such as
            `{"name": "dqn", "gamma": 0.9}`. The default is "dqn".
        env: A name, a Gymnasium id, a function that creates an environment, an environment, a
            Gymnasium vector environment, or a dict of `env.*` keys. The default is "taxi".
        callback: A function that is called with a `LogStep` at each log step.
        **overrides: Any key of `dqn train`, such as `seed=1`, `resume=path`,
            `eval={"episodes": 100}` or `**{"agent.gamma": 0.9}`. With `resume`,
            `allow_env_change=True` accepts an `env` with other attributes than the saved one.
    """
    if callback is not None and not callable(callback):
        raise UsageError(f"callback must be a Python function of one argument, not {callback!r}.")
    sections = {key: value for key, value in (("agent", agent), ("env", env)) if value is not None}
    raw_config = load_raw_config(sections | overrides)
    if "sweep" in raw_config:
        raise UsageError(
            f"The keys sweep.* apply only to a sweep; got sweep={raw_config['sweep']}. "
            "Add -m, or call dqn.sweep."
        )
    if "resume" in raw_config:
        from dqn.training.resume import resume_run

        return resume_run(raw_config, callback)
    raw_config.pop("allow", None)
    config, env_spec = resolve_config(raw_config)
    from dqn.training.run import execute_run

    return execute_run(config, env_spec, callback)
