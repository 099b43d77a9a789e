"""Printing benchmark results."""

import os
import platform
from collections.abc import Sequence
from importlib.metadata import distributions

REPORTED_PACKAGES = {"torch", "numba", "gymnasium", "ale-py", "stable_baselines3", "sb3_contrib"}


def print_row(label: str, text: str) -> None:
    print(f"  {label:<43} {text}", flush=True)


def print_pass_count(label: str, passed: Sequence[bool]) -> None:
    """Print how many seeds met the condition `label`."""
    print_row(label, f"{sum(passed)} of {len(passed)} seeds")


def print_comparison(
    label: str, value: float, baseline_value: float, unit: str, lower_is_better: bool = False
) -> None:
    """Print dqn's `value`, the baseline's, and their ratio, which is above 1 if dqn is better."""
    ratio = baseline_value / value if lower_is_better else value / baseline_value
    dqn_text = f"dqn {_format_number(value)} {unit}"
    baseline_text = f"baseline {_format_number(baseline_value)} {unit}"
    print_row(label, f"{dqn_text}, {baseline_text}: {ratio:.1f}x")


def describe_machine() -> str:
    """Return the core count and the versions of Python and of the libraries that affect speed."""
    package_versions = {
        f"{package.name} {package.version}"
        for package in distributions()
        if package.name in REPORTED_PACKAGES
    }
    cores = f"{os.cpu_count()} {platform.machine()} cores"
    return ", ".join([cores, f"Python {platform.python_version()}", *sorted(package_versions)])


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
