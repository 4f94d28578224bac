"""Makes our own processes start sooner. A program that uses us as a library is left alone."""

import atexit
import gc
import os
import sys

UP_THREADS = 64
# What `up` tells Dagster's processes. A tick that waits takes a thread in each of the two code servers.
UP_ENVIRONMENT = {
    "SYNC_PROJECT_UP": "1",
    "DAGSTER_CODE_SERVER_MAX_WORKERS": str(UP_THREADS),
    "DAGSTER_GRPC_MAX_WORKERS": str(UP_THREADS),
}


def is_under_up() -> bool:
    return "SYNC_PROJECT_UP" in os.environ


def collect_less_often() -> None:
    """Start-up makes many long-lived objects, and scanning them would take a quarter of its time."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


def load_arrow_without(*packages: str) -> None:
    """Arrow looks once for pandas and NumPy, which take 0.3 s and 0.05 s to load. Only that one look is turned away.

    Without NumPy, Arrow cannot convert to either for the rest of the process.
    """
    finder = _Refusal(packages)
    sys.meta_path.insert(0, finder)
    try:
        import pyarrow.compute

        pyarrow.array([0])
    finally:
        sys.meta_path.remove(finder)


class _Refusal:
    def __init__(self, packages: tuple[str, ...]) -> None:
        self._packages = packages

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._packages:
            raise ModuleNotFoundError(name=name)
