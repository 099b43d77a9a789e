"""Deciding whether two configs describe the same run, for sweeps and comparisons.

A run's identity is the dict of settings that sweeps hash and comparisons group by. A non-base
setting, one outside `BASE_SETTING_NAMES`, is included only if its value differs from its dataclass
default. So adding a setting changes no run's identity, provided that this default keeps the earlier
behavior. To enable a new behavior by default, set it in configs/.
"""

import hashlib
import inspect
import json
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from dqn.config.algorithms import BUILTIN_ALGORITHMS, get_settings_class
from dqn.config.merge import flatten_keys
from dqn.config.schema import ENV_SETTINGS_BY_SOURCE, Config, list_config_settings
from dqn.core.fields import Scope, Setting
from dqn.core.registry import is_builtin_class, is_registered
from dqn.deep.settings import DQNSettings
from dqn.envs.settings import GymSettings

# Maps each settings class name to its settings that are part of every identity. The directory
# names of users' sweeps depend on this table, so it must never change.
BASE_SETTING_NAMES = {
    "LearningSettings": """gamma learning_rate learning_rate_decay exploration_initial_eps
        exploration_final_eps exploration_fraction exploration_steps exploration_decay epsilon
        temperature exploration kwargs""",
    "NetworkSettings": """batch_size loss optimizer adam_eps rmsprop_eps max_grad_norm clip_rewards
        terminal_on_life_loss dueling noisy noisy_scale random_shift torso convolutions impala_width
        impala_pool spectral_norm hidden_sizes layer_norm conv_layer_norm subtract_background
        pixel_scale precision spare_cores""",
    "DQNSettings": """buffer_size learning_starts update_interval target_update_interval tau
        cuda_graphs double n_steps prioritized priority_exponent importance_exponent sampler
        munchausen munchausen_scale munchausen_temperature munchausen_clip head num_atoms v_min
        v_max num_quantiles acting_quantiles kappa""",
    "PQNSettings": "rollout_steps n_epochs trace_decay",
    "TDSettings": """visit_exponent initial_value bootstrap trace_decay planning_steps bins
        bin_ranges""",
    "ValueIterationSettings": "gamma slow_sweeps",
    "GymSettings": "id kwargs action_masks workers reference_gamma",
    "AtariSettings": """game frame_size frame_skip frame_stack repeat_action_probability noop_max
        fire_on_reset full_action_space max_frames""",
    "GridSettings": "map layout exits step_cost cliff_cost slip time_limit reference_gamma",
    "RunSettings": """seed total_steps total_episodes num_envs device run_dir checkpoints
        checkpoint_seconds log_interval progress pictures record""",
    "EvalSettings": "episodes interval epsilon max_steps",
}


def compute_run_id(config: Config, swept_keys: Collection[str], env_digest: str | None) -> str:
    """Return the suffix of a run's directory in a sweep, such as "seed0_1a2b3c4d".

    Runs with the same id write the same curves and summary. `swept_keys` are hashed regardless of
    their `Scope`, and `env_digest` is the fingerprint of a factory's environment.
    """
    values = flatten_keys(config.to_dict())
    identity = select_identity_settings(values, (Scope.RESULTS, Scope.LOGGING), swept_keys)
    text = json.dumps([identity, env_digest], sort_keys=True)
    return f"seed{config.run.seed}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def select_identity_settings(
    flat_config: Mapping[str, Any], scopes: Collection[Scope], extra_keys: Collection[str] = ()
) -> dict[str, Any]:
    """Return the values of a flattened config that identify its run.

    Those are the settings in `scopes` or `extra_keys`, and all keys that no known setting declares.
    A setting outside `BASE_SETTING_NAMES` is omitted if it equals its default. This imports none of
    the user's modules.
    """
    algorithm = str(flat_config.get("agent.algorithm"))
    if algorithm in BUILTIN_ALGORITHMS or is_registered(algorithm):
        agent_class = get_settings_class(algorithm)
    else:  # the user's settings class can extend this one or one of its bases
        agent_class = DQNSettings
    env_source = str(flat_config.get("env.source"))
    env_class: type = ENV_SETTINGS_BY_SOURCE.get(env_source, GymSettings)
    key_scopes, non_base_defaults = _get_scopes_and_defaults(agent_class, env_class)

    identity = {}
    for key, value in flat_config.items():
        is_in_scope = key_scopes.get(key, Scope.RESULTS) in scopes or key in extra_keys
        is_non_base_default = key in non_base_defaults and value == non_base_defaults[key]
        if is_in_scope and not is_non_base_default:
            identity[key] = value
    return identity


@cache
def _get_scopes_and_defaults(
    agent_class: type, env_class: type
) -> tuple[dict[str, Scope], dict[str, Any]]:
    """Return the scope of each key, and the flattened defaults of the non-base settings."""
    settings = list_config_settings(agent_class, env_class)
    key_scopes = {key: setting.spec.scope for key, setting in settings.items()}
    non_base_defaults = {
        key: setting.default for key, setting in settings.items() if is_non_base_setting(setting)
    }
    return key_scopes, flatten_keys(non_base_defaults)


def is_non_base_setting(setting: Setting) -> bool:
    """Return whether only built-in classes declare `setting`, outside of `BASE_SETTING_NAMES`.

    A user's class may have declared the same name before a built-in class did.
    """
    for cls in setting.settings_class.__mro__:
        if is_builtin_class(cls):
            identity_names = BASE_SETTING_NAMES.get(cls.__name__, "").split()
        else:
            identity_names = list(inspect.get_annotations(cls))
        if setting.name in identity_names:
            return False
    return True
