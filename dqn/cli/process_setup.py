"""Process-wide settings that reduce the startup and shutdown time of a command.

Only the entry point `dqn.cli.run` applies them. The Python API never changes its caller's process.
"""

import gc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from dqn.utils.imports import imported_user_modules

GC_ALLOCATION_THRESHOLD = 10_000  # high enough that --help and usage errors rarely run the GC
BLAS_MODULE = "scipy.linalg"
BLAS_PROBING_MODULE = "numba.np.arraymath"


def configure_process(command: str | None) -> None:
    """Reduce the startup time of the subcommand `command`, without importing any library."""
    if command == "compare":  # a short command with many objects but little cyclic garbage
        gc.disable()
    else:
        gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    sys.meta_path.insert(0, _BlasProbeFinder())


def skip_final_garbage_collection() -> None:
    """Exclude all objects from the garbage collection at exit, unless one may need finalizing."""
    # The user's objects may have files to flush, and Triton reports its frozen objects as leaked.
    if not imported_user_modules and "triton" not in sys.modules:
        gc.freeze()


class _BlasProbeFinder:
    """An import hook that loads `BLAS_PROBING_MODULE` with `_BlasBlockingLoader`.

    Before Numba runs its first kernel, that module imports SciPy's BLAS only to check whether
    `np.convolve` can use it. That import would add about 10% to a tabular run's wall-clock time.
    Kernels that need the BLAS still import it later.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != BLAS_PROBING_MODULE or BLAS_MODULE in sys.modules:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _BlasBlockingLoader(name, spec.loader.path)
        return spec


class _BlasBlockingLoader(SourceFileLoader):
    """Makes an import of `BLAS_MODULE` raise `ImportError` while the loaded module executes."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[BLAS_MODULE] = None  # type: ignore[assignment]
        try:
            super().exec_module(module)
        finally:
            del sys.modules[BLAS_MODULE]
