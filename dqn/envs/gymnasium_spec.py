"""Creating the `EnvSpec` of a Gymnasium id, a factory, an instance or a grid map."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import TimeLimit

from dqn.core.registry import get_component_class, is_registered, resolve_component_name
from dqn.core.rng import create_run_seeds, fork_global_generators, get_global_generator_states
from dqn.core.spaces import Spaces
from dqn.core.vector_env import VectorEnv
from dqn.envs.api_checks import check_api_calls, check_env_type
from dqn.envs.builtin.grid import GridWorld
from dqn.envs.builtin.toy_text import read_action_masks, read_layout, read_model
from dqn.envs.construction import apply_wrappers, call_factory, create_registered_env
from dqn.envs.env_code import describe_env_code
from dqn.envs.env_handle import EnvHandle
from dqn.envs.fingerprint import compute_fingerprint, compute_instance_fingerprint
from dqn.envs.finite_mdp import FiniteMDPVectorEnv
from dqn.envs.gymnasium_vector_env import create_env_copies
from dqn.envs.normalize_wrappers import read_observation_normalization
from dqn.envs.rendering import FrameRecorder, RecordFrames, RenderMode
from dqn.envs.settings import GridSettings, GymSettings
from dqn.envs.shared_instance import SharedInstanceEnv
from dqn.envs.spec import EnvOrFactory, EnvSpec
from dqn.envs.vector_adapter import GymnasiumVectorAdapter
from dqn.envs.wrapper_stack import GymnasiumEnv, find_time_limit
from dqn.mdp.model import FiniteMDP, restrict_actions
from dqn.utils.errors import UsageError

INSPECTION_SEED = 0

type _RenderableFactory = Callable[..., GymnasiumEnv]  # takes an optional render mode


class EnvUsage(NamedTuple):
    """How a run uses a Gymnasium environment.

    Attributes:
        get_num_envs: Returns the run's `num_envs` for the environment's spaces, which limits the
            number of instances. It is None for a built-in environment, whose instances are cheap.
        is_new_run: Whether to reject wrappers whose normalization a saved policy cannot reproduce.
        seed: The run's seed. It seeds the global generators for the first instance's constructor.
    """

    get_num_envs: Callable[[Spaces], int] | None = None
    is_new_run: bool = False
    seed: int = 0


def create_gymnasium_spec(
    settings: GymSettings, source: EnvOrFactory | None = None, usage: EnvUsage | None = None
) -> EnvSpec:
    """Return the spec of the environment `source` or, without one, of `settings.id`."""
    wrapper_classes = [_import_wrapper_class(name) for name in settings.wrappers]

    def create_env(render_mode: RenderMode | None = None) -> GymnasiumEnv:
        env: GymnasiumEnv
        if source is None:
            env = create_registered_env(settings, render_mode)
        elif callable(source):
            env = call_factory(source)  # a factory sets its render mode itself
        else:
            check_env_type(source)
            env = source
        return apply_wrappers(env, settings, wrapper_classes)

    with fork_global_generators(np.random.SeedSequence(INSPECTION_SEED)):
        return _create_spec(create_env, settings, source, usage or EnvUsage())


def create_grid_spec(settings: GridSettings) -> EnvSpec:
    """Return the spec of the grid world that `settings` describes."""

    def create_env(render_mode: RenderMode | None = None) -> gym.Env[Any, Any]:
        assert settings.time_limit is not None  # GridSettings fills in the default
        return TimeLimit(GridWorld(render_mode, **vars(settings)), settings.time_limit)

    gym_settings = GymSettings(reference_gamma=settings.reference_gamma)
    return _create_spec(create_env, gym_settings, source=None, usage=EnvUsage())


def _import_wrapper_class(name: str) -> type:
    if ":" not in name and not is_registered(name):
        raise UsageError(f"env.wrappers takes classes as module:Class, not {name!r}.")
    return get_component_class(str(resolve_component_name(name)), object)


def _create_spec(
    create_env: _RenderableFactory,
    settings: GymSettings,
    source: EnvOrFactory | None,
    usage: EnvUsage,
) -> EnvSpec:
    """Construct and inspect one instance. It stays open if the run must not construct another."""
    is_users_instance = source is not None and not callable(source)
    with ExitStack() as exit_stack:
        with fork_global_generators(create_run_seeds(usage.seed).construction):
            generator_states = get_global_generator_states()
            handle = EnvHandle(create_env())
            has_drawn = not data_equivalence(generator_states, get_global_generator_states())
        env = handle.env
        if not is_users_instance:
            exit_stack.callback(env.close)
        is_vector = isinstance(env, gym.vector.VectorEnv)
        spaces = _read_spaces(env, settings)
        if usage.is_new_run:
            read_observation_normalization(env)  # raises if a saved policy cannot reproduce it
        num_envs = usage.get_num_envs(spaces) if usage.get_num_envs else None
        user_code = describe_env_code(env, settings.id, source)

        if is_users_instance or is_vector or num_envs == 1:
            spec = _create_shared_spec(handle, spaces)
            spec = replace(spec, user_code=user_code)
            if source is not None:
                fingerprint = exit_stack.enter_context(
                    compute_instance_fingerprint(env, source, has_drawn)
                )
                spec = replace(spec, fingerprint=fingerprint)
            spec = _add_model_or_check_step(spec, handle, settings)
            return replace(spec, close=exit_stack.pop_all().close)

        copies_spec = EnvSpec(
            spaces=spaces,
            create_vector_env=partial(
                create_env_copies, create_env, spaces, worker_count=settings.workers
            ),
            create_recorder=partial(_create_recorder, create_env, spaces, env.metadata),
            time_limit=find_time_limit(env),
            reference_gamma=settings.reference_gamma,
            max_num_envs=num_envs,
            user_code=user_code,
        )
        spec = _add_model_or_check_step(copies_spec, handle, settings)
    if spec.model is not None and not _is_model_reproducible(read_model(env), create_env):
        spec = copies_spec
    if source is not None:
        spec = replace(spec, fingerprint=compute_fingerprint(create_env, source))
    return spec


def _read_spaces(env: GymnasiumEnv, settings: GymSettings) -> Spaces:
    if isinstance(env, gym.vector.VectorEnv):
        observation, action = env.single_observation_space, env.single_action_space
    else:
        observation, action = env.observation_space, env.action_space
    return Spaces(
        observation, action, has_masks=settings.action_masks, channel_axis=settings.channel_axis
    )


def _create_shared_spec(handle: EnvHandle, spaces: Spaces) -> EnvSpec:
    """Return a spec whose batches all step the one instance of `handle`."""
    instance_count = handle.env.num_envs if isinstance(handle.env, gym.vector.VectorEnv) else 1

    def create_vector_env(num_envs: int) -> VectorEnv:
        if num_envs != instance_count:
            raise UsageError(
                f"num_envs={num_envs} does not match the instance passed as env, which has a batch "
                f"size of {instance_count}. To choose num_envs, pass a function that creates one "
                "environment."
            )
        return _create_batch_of_instance(handle, spaces)

    return EnvSpec(
        spaces=spaces,
        create_vector_env=create_vector_env,
        create_evaluation_env=lambda _: _create_batch_of_instance(handle, spaces),
        create_recorder=partial(_create_shared_recorder, handle.env, spaces),
        time_limit=find_time_limit(handle.env),
        max_num_envs=instance_count,
        fixed_num_envs=instance_count,
    )


def _create_batch_of_instance(handle: EnvHandle, spaces: Spaces) -> VectorEnv:
    if isinstance(handle.env, gym.vector.VectorEnv):
        return GymnasiumVectorAdapter(handle, spaces)
    return SharedInstanceEnv(handle, spaces)


def _add_model_or_check_step(spec: EnvSpec, handle: EnvHandle, settings: GymSettings) -> EnvSpec:
    """Return `spec` with the layout and, if the model is known, a `FiniteMDPVectorEnv` of it."""
    env, spaces = handle.env, spec.spaces
    model = read_model(env)
    action_masks = read_action_masks(env) if spaces.has_masks else None
    spec = replace(spec, layout=read_layout(env), reference_gamma=settings.reference_gamma)
    if model is None or (spaces.has_masks and action_masks is None):
        _check_reset_and_step(handle, spaces)
    if model is None:
        return spec
    if action_masks is not None:
        model = restrict_actions(model, action_masks)
    return replace(
        spec,
        create_vector_env=partial(
            FiniteMDPVectorEnv, model, spec.time_limit, action_masks=action_masks
        ),
        create_evaluation_env=None,
        model=model,
        action_masks=action_masks,
        max_num_envs=None,
        fixed_num_envs=None,
    )


def _is_model_reproducible(model: FiniteMDP | None, create_env: _RenderableFactory) -> bool:
    """Return whether a second instance also has `model`. A factory may generate random maps."""
    with closing(create_env()) as env:
        second_model = read_model(env)
    if model is None or second_model is None:
        return False
    return all(map(np.array_equal, model, second_model))


def _check_reset_and_step(handle: EnvHandle, spaces: Spaces) -> None:
    """Reset and step once, so that a broken environment fails before a run directory is created."""
    envs = _create_batch_of_instance(handle, spaces)
    with check_api_calls(handle.env):
        envs.reset(np.random.SeedSequence(INSPECTION_SEED))
        row_count = len(spaces.split_observations(envs.observations)[0])
        first_actions = np.zeros(row_count, np.int64)
        envs.step_async(first_actions if envs.masks is None else envs.masks.argmax(axis=1))
        envs.step_wait()


def _create_recorder(
    create_env: _RenderableFactory,
    spaces: Spaces,
    metadata: Mapping[str, Any],
    render_mode: RenderMode,
) -> FrameRecorder:
    is_supported = render_mode in metadata.get("render_modes", ())
    env = RecordFrames(create_env(render_mode if is_supported else None))
    return env.create_recorder(create_env_copies(lambda: env, spaces, num_envs=1), render_mode)


def _create_shared_recorder(
    shared_env: GymnasiumEnv, spaces: Spaces, render_mode: RenderMode
) -> FrameRecorder:
    if isinstance(shared_env, gym.vector.VectorEnv):
        raise UsageError(
            "A vector environment cannot be recorded or played. Pass a function that creates one "
            "environment."
        )
    is_supported = render_mode in shared_env.metadata.get("render_modes", ())
    env = RecordFrames(shared_env, render_mode if is_supported else None)
    return env.create_recorder(SharedInstanceEnv(EnvHandle(env), spaces), render_mode)
