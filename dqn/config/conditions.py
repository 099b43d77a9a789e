"""The conditions under which each built-in setting has an effect.

A limit that a run does not reach, such as a `buffer_size` above `total_steps`, counts as in effect.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from dqn.config.algorithms import BUILTIN_ALGORITHMS
from dqn.config.schema import Config
from dqn.core.fields import Setting
from dqn.envs.builtin.grid_map import CLIFF
from dqn.utils.errors import UsageError

if TYPE_CHECKING:
    from dqn.core.spaces import Spaces
    from dqn.envs.spec import EnvSpec


class RunContext(NamedTuple):
    """What a condition may depend on. `agent` and `env` are those sections of `config`."""

    config: Config
    env_spec: "EnvSpec"

    @property
    def agent(self) -> Any:
        return self.config.agent

    @property
    def env(self) -> Any:
        return self.config.env

    @property
    def spaces(self) -> "Spaces":
        return self.env_spec.spaces


# Called with the run and the setting's value, which for a dict has only the item in question.
# Returns None if the condition holds, or else a phrase that completes "It needs ...".
type Condition = Callable[[RunContext, Any], str | None]


def _create_value_condition(name: str, *allowed_values: object) -> Condition:
    """Return the condition that the agent's setting `name` has one of `allowed_values`."""

    def check_value(run: RunContext, value: object) -> str | None:
        actual_value = getattr(run.agent, name)
        if actual_value in allowed_values:
            return None
        choices = " or ".join(f"agent.{name}={format_value(item)}" for item in allowed_values)
        return f"{choices}, and this run has agent.{name}={format_value(actual_value)}"

    return check_value


def _create_nonzero_condition(name: str) -> Condition:
    """Return the condition that the agent's setting `name` is neither 0 nor an empty list."""

    def check_nonzero(run: RunContext, value: object) -> str | None:
        actual_value = getattr(run.agent, name)
        return None if actual_value else f"agent.{name} other than {format_value(actual_value)}"

    return check_nonzero


def format_value(value: object) -> str:
    """Return `value` as it is written on the command line."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(format_value, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value)


def _check_decreasing_epsilon(run: RunContext, value: object) -> str | None:
    if run.agent.exploration_initial_eps > run.agent.exploration_final_eps:
        return None
    return (
        "agent.exploration_initial_eps above agent.exploration_final_eps, and both are "
        f"{run.agent.exploration_final_eps}"
    )


def _check_positive_epsilon(run: RunContext, value: object) -> str | None:
    name = "exploration_initial_eps" if run.agent.epsilon is None else "epsilon"
    return _create_nonzero_condition(name)(run, value)


def _check_custom_component(run: RunContext, value: object) -> str | None:
    """Always fail: the conditions of `agent.*` are checked only for a run with no custom class."""
    return "a custom agent or component that reads it, such as agent.exploration=module:Class"


def _check_scalar_head(run: RunContext, value: object) -> str | None:
    if not hasattr(run.agent, "head"):  # PQN has only the scalar head
        return None
    return _create_value_condition("head", "scalar")(run, value)


def _check_images(run: RunContext, value: object) -> str | None:
    if any(run.spaces.image_specs):
        return None
    return f"images, and the observations of env={run.config.env_label} have none"


def _create_image_condition(*image_free_values: object) -> Condition:
    """Return the condition that there are images, unless the value is in `image_free_values`."""
    return lambda run, value: None if value in image_free_values else _check_images(run, value)


def _check_plain_cnn(run: RunContext, value: object) -> str | None:
    if run.agent.torso not in ("mlp", "impala"):
        return None
    return f"a plain CNN, such as agent.torso=auto, and this run has agent.torso={run.agent.torso}"


def _check_channel_axis(run: RunContext, value: object) -> str | None:
    leaves = zip(run.spaces.leaf_spaces, run.spaces.image_specs, strict=True)
    if any(spec and len(leaf.shape or ()) > 2 for leaf, spec in leaves):
        return None
    return f"images with a channel axis, and those of env={run.config.env_label} have two axes"


def _check_box_observations(run: RunContext, value: object) -> str | None:
    if run.spaces.observation_kind != "discrete":
        return None
    return f"Box observations, and env={run.config.env_label} has {run.spaces.observation}"


def _check_discrete_observations(run: RunContext, value: object) -> str | None:
    from gymnasium.spaces import Discrete  # slow to import

    if isinstance(run.spaces.observation, Discrete):
        return None
    space_name = type(run.spaces.observation).__name__
    return f"Discrete observations, and env={run.config.env_label} has a {space_name}"


def _check_atari(run: RunContext, value: object) -> str | None:
    if run.config.env_source == "ale":
        return None
    return f"an Atari game, such as env=atari, and this run has env={run.config.env_label}"


# The next two conditions accept device=auto if it may select the device on some machine.
def _check_cnn_on_cpu(run: RunContext, value: object) -> str | None:
    if run.spaces.observation_kind == "image" and run.config.run.device in ("auto", "cpu"):
        return None
    return "large images, such as those of env=atari, and device=cpu"


def _check_cuda(run: RunContext, value: object) -> str | None:
    device = run.config.run.device
    if device.startswith("cuda") or (device == "auto" and run.spaces.observation_kind == "image"):
        return None
    return f"device=cuda, and device={device} does not select it for this run"


def _check_network_for_gpu(run: RunContext, value: object) -> str | None:
    algorithm = BUILTIN_ALGORITHMS.get(run.config.algorithm)
    if value in ("auto", "cpu") or algorithm is None or algorithm.representation == "network":
        return None
    return "a network, such as agent=dqn. A tabular agent runs on the CPU"


def _check_separate_envs(run: RunContext, value: object) -> str | None:
    if run.env_spec.model is not None:
        return f"an environment without a known model, unlike env={run.config.env_label}"
    if run.env_spec.fixed_num_envs is not None:
        return "num_envs above 1, and an id or a function that creates one environment"
    return None


def _check_known_model(run: RunContext, value: object) -> str | None:
    if run.env_spec.model is not None:
        return None
    return f"a known model, as env=taxi has, and that of env={run.config.env_label} is unknown"


def _check_plottable_states(run: RunContext, value: object) -> str | None:
    if not value or run.env_spec.layout is not None:
        return None
    return "a grid world, Taxi or Blackjack"


def _check_layout_is_from_map(run: RunContext, value: object) -> str | None:
    try:
        is_from_map = replace(run.env, layout=None).layout == run.env.layout
    except UsageError:  # the file is missing or invalid
        is_from_map = False
    return None if is_from_map else "env.layout=null, since env.layout takes precedence"


def _check_symbol_is_in_map(run: RunContext, symbol: str) -> str | None:
    if any(symbol in row for row in run.env.layout):
        return None
    return f"a cell {symbol} in env.map or env.layout"


def _check_exit_is_in_map(run: RunContext, exits: dict[object, float]) -> str | None:
    [symbol] = exits
    return _check_symbol_is_in_map(run, str(symbol).upper())


def _list_unconditional(names: str) -> dict[str, tuple[Condition, ...]]:
    return dict.fromkeys(names.split(), ())


_NO_SOFTMAX = _create_value_condition("temperature", None)
_EPSILON_SCHEDULE = (_NO_SOFTMAX, _create_value_condition("epsilon", None))
_EPSILON_DECAY = (*_EPSILON_SCHEDULE, _check_decreasing_epsilon)
_DECAY_BY_STEPS = (*_EPSILON_DECAY, _create_value_condition("exploration_decay", None))
_LINEAR_DECAY = (*_DECAY_BY_STEPS, _create_value_condition("exploration_time_constant", None))
_IMPALA = (_create_value_condition("torso", "impala"), _check_images)
_PRIORITIZED = _create_value_condition("prioritized", True)
_UNEQUAL_PRIORITIES = (_PRIORITIZED, _create_nonzero_condition("priority_exponent"))
_MUNCHAUSEN = _create_value_condition("munchausen", True)
_MUNCHAUSEN_BONUS = (_MUNCHAUSEN, _create_nonzero_condition("munchausen_scale"))
_C51 = _create_value_condition("head", "c51")
_QUANTILES = _create_value_condition("head", "qr", "iqn")

# Maps each settings class name to the conditions of the settings that it declares. All of a
# setting's conditions must hold, and the first that does not is reported.
CONDITIONS: dict[str, dict[str, tuple[Condition, ...]]] = {
    "LearningSettings": {
        **_list_unconditional("gamma learning_rate learning_rate_decay temperature"),
        "exploration_initial_eps": _EPSILON_SCHEDULE,
        "exploration_final_eps": _EPSILON_SCHEDULE,
        "exploration_fraction": (
            *_LINEAR_DECAY,
            _create_value_condition("exploration_steps", None),
        ),
        "exploration_steps": _LINEAR_DECAY,
        "exploration_time_constant": _DECAY_BY_STEPS,
        "exploration_decay": _EPSILON_DECAY,
        "epsilon": (_NO_SOFTMAX,),
        "exploration": (_NO_SOFTMAX, _check_positive_epsilon),
        "kwargs": (_check_custom_component,),
    },
    "NetworkSettings": {
        **_list_unconditional(
            """batch_size optimizer max_grad_norm clip_rewards normalize_values dueling noisy
            hidden_sizes weight_init"""
        ),
        "loss": (_check_scalar_head,),
        "adam_eps": (_create_value_condition("optimizer", "adam", "radam"),),
        "rmsprop_eps": (_create_value_condition("optimizer", "rmsprop", "nature_rmsprop"),),
        "normalize_observations": (_check_box_observations,),
        "terminal_on_life_loss": (_check_atari,),
        "noisy_scale": (_create_value_condition("noisy", True),),
        "random_shift": (_check_images,),
        "torso": (_create_image_condition("auto", "mlp"),),
        "convolutions": (_check_images,),
        "impala_width": _IMPALA,
        "impala_pool": _IMPALA,
        "spectral_norm": _IMPALA,
        "layer_norm": (_create_nonzero_condition("hidden_sizes"),),
        "conv_layer_norm": (_check_images, _check_plain_cnn),
        "subtract_background": (_check_images,),
        "pixel_scale": (_check_images,),
        "precision": (_create_image_condition("auto", "float32"),),
        "spare_cores": (_check_cnn_on_cpu,),
    },
    "DQNSettings": {
        **_list_unconditional(
            """buffer_size learning_starts update_interval target_update_interval tau double n_steps
            prioritized sampler munchausen head"""
        ),
        "cuda_graphs": (_check_cuda,),
        "variance_weighting": (_check_discrete_observations,),
        "priority_exponent": (_PRIORITIZED,),
        "importance_exponent": _UNEQUAL_PRIORITIES,
        "anneal_importance": _UNEQUAL_PRIORITIES,
        "munchausen_scale": (_MUNCHAUSEN,),
        "munchausen_temperature": (_MUNCHAUSEN,),
        "munchausen_clip": _MUNCHAUSEN_BONUS,
        "munchausen_network": _MUNCHAUSEN_BONUS,
        "num_atoms": (_C51,),
        "v_min": (_C51,),
        "v_max": (_C51,),
        "num_quantiles": (_QUANTILES,),
        "acting_quantiles": (_create_value_condition("head", "iqn"),),
        "kappa": (_QUANTILES,),
        "quantile_priority": (_QUANTILES, *_UNEQUAL_PRIORITIES),
    },
    "PQNSettings": _list_unconditional("rollout_steps n_epochs trace_decay"),
    "TDSettings": {
        **_list_unconditional("visit_exponent initial_value bootstrap trace_decay planning_steps"),
        "bins": (_check_box_observations,),
        "bin_ranges": (_check_box_observations,),
    },
    "ValueIterationSettings": _list_unconditional("gamma slow_sweeps"),
    "GymSettings": {
        **_list_unconditional(
            "id kwargs wrappers observation_keys frame_stack reset_options action_masks"
        ),
        "channel_axis": (_check_images, _check_channel_axis),
        "workers": (_check_separate_envs,),
        "reference_gamma": (_check_known_model,),
    },
    "AtariSettings": _list_unconditional(
        """game frame_size frame_skip frame_stack repeat_action_probability noop_max fire_on_reset
        standard_resets full_action_space max_frames"""
    ),
    "GridSettings": {
        **_list_unconditional("layout step_cost slip time_limit reference_gamma"),
        "map": (_check_layout_is_from_map,),
        "exits": (_check_exit_is_in_map,),
        "cliff_cost": (lambda run, _: _check_symbol_is_in_map(run, CLIFF),),
    },
    "RunSettings": {
        **_list_unconditional(
            """seed total_steps total_episodes num_envs run_dir checkpoints checkpoint_seconds
            log_interval progress record"""
        ),
        "device": (_check_network_for_gpu,),
        "pictures": (_check_plottable_states,),
    },
    "EvalSettings": _list_unconditional("episodes interval epsilon max_steps"),
}


def find_conditions(setting: Setting) -> tuple[Condition, ...] | None:
    """Return the conditions of a built-in `setting`, or None if `CONDITIONS` lacks it."""
    for settings_class in setting.settings_class.__mro__:
        conditions = CONDITIONS.get(settings_class.__name__, {}).get(setting.name)
        if conditions is not None:
            return conditions
    return None
