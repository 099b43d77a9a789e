"""The commands that a run suggests to its user."""

from pathlib import Path

from dqn.config.schema import Config
from dqn.core.registry import COMPONENT_KEYS, is_registered
from dqn.envs.settings import GymSettings
from dqn.storage.import_policy import list_required_modules
from dqn.utils.shell import format_command


def format_resume_command(config: Config, run_directory: Path) -> str:
    """Return the shell command that resumes the run or, if a shell cannot, the Python call."""
    if _can_open_from_shell(config):
        allow_arguments = _list_allow_arguments(config)
        return format_command("dqn", "train", f"resume={run_directory}", *allow_arguments)
    arguments = []
    if _has_unimportable_components(config):
        arguments.append("agent=the_same_agent")
    if config.env_source == "factory":
        arguments.append("env=the_same_env")
    elif isinstance(config.env, GymSettings) and ":" in (config.env.id or ""):
        arguments.append(f"env={config.env.id!r}")
    arguments.append(f"resume={str(run_directory)!r}")
    modules = [name for name in list_required_modules(config.to_dict()) if name != "__main__"]
    if modules:
        arguments.append(f"allow={','.join(modules)!r}")
    return f"dqn.train({', '.join(arguments)})"


def list_follow_up_commands(config: Config, run_directory: Path) -> list[str]:
    """Return the shell commands that show and evaluate the finished run."""
    commands = []
    if _can_open_from_shell(config):
        arguments = [str(run_directory), *_list_allow_arguments(config)]
        commands.append(format_command("dqn", "play", *arguments))
        commands.append(format_command("dqn", "evaluate", *arguments, "eval.episodes=100"))
    commands.append(format_command("tensorboard", "--logdir", run_directory.parent))
    return commands


def _can_open_from_shell(config: Config) -> bool:
    return config.env_source != "factory" and not _has_unimportable_components(config)


def _has_unimportable_components(config: Config) -> bool:
    """Return whether the run uses a class that another process cannot import by its name."""
    values = config.to_dict()
    names = [*map(values["agent"].get, COMPONENT_KEYS), *values["env"].get("wrappers", ())]
    return any(
        ":" not in name or name.startswith("__main__:") or "<locals>" in name
        for name in filter(is_registered, names)
    )


def _list_allow_arguments(config: Config) -> list[str]:
    modules = list_required_modules(config.to_dict())
    return [f"allow={','.join(modules)}"] if modules else []
