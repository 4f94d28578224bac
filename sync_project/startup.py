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


def load_arrow_without_pandas() -> None:
    """Arrow looks for pandas once, and takes 0.3 s to load it. Only that one look is turned away."""
    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        import pyarrow

        pyarrow.array([0])
    finally:
        sys.meta_path.remove(finder)


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)
