"""Prometheus metrics. They come from the stored state, so they hold whichever process does the work."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from sync_project.cli.output import say, source_name
from sync_project.model.errors import SyncError
from sync_project.model.status import Phase
from sync_project.operations.equality import proven_equal_at
from sync_project.operations.health import read_health
from sync_project.operations.health_report import SyncHealth, TableHealth
from sync_project.operations.stalls import Stalls
from sync_project.planning import Project

READ_SECONDS = 15.0

_PREFIX = "sync_project_"
_HELP = {
    "readable": "Whether the script and all its servers could be read.",
    "read_timestamp_seconds": "When the last reading ended.",
    "running": "Whether a worker holds the sync.",
    "table_phase": "1 for the phase that the table is in.",
    "table_rows": "The rows in the target.",
    "table_lag_seconds": "The age of the oldest change that the target lacks.",
    "table_changes_total": "The rows written or deleted by following.",
    "table_mended_rows_total": "The rows that the rolling comparison has mended.",
    "table_proven_equal_timestamp_seconds": "When a comparison last found the table equal.",
    "table_check_passed": "Whether the health check passes.",
}
_UNREADABLE = SyncHealth((), None, (), complete=False)

# A value of None is unknown, and is left out.
_Sample = tuple[str, dict[str, str], float | None]


@contextmanager
def serving_metrics(
    project: Project, scripts: Callable[[], Sequence[Path]], host: str, port: int
) -> Iterator[None]:
    readings, registry = _Readings(project, scripts), CollectorRegistry()
    registry.register(readings)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        raise SyncError(
            f"Cannot serve metrics on {host}:{port}: {getattr(error, 'strerror', error)}.",
            "Choose another --metrics-port or --metrics-host.",
        ) from None
    say(f"Metrics are at http://{f'[{host}]' if ':' in host else host}:{port}/metrics.")
    stop = threading.Event()
    threading.Thread(target=readings.keep_current, args=[stop], daemon=True).start()
    try:
        yield
    finally:
        stop.set()
        server.shutdown()
        server.server_close()


class _Reader:
    """Reads one sync on a thread of its own, so that a silent server delays neither a scrape nor other syncs."""

    def __init__(self, project: Project, script: Path) -> None:
        self._project, self._script = project, script
        self._stalls = Stalls()
        self._thread = threading.Thread()
        self.samples: list[_Sample] = []

    def refresh(self) -> None:
        if not self._thread.is_alive():
            self._thread = threading.Thread(target=self._read, daemon=True)
            self._thread.start()

    def _read(self) -> None:
        health = _UNREADABLE
        try:
            with suppress(SyncError):
                health = read_health(self._project.plan(self._script), self._stalls)
        finally:
            self.samples = list(_sync_samples(self._script.stem, health))


class _Readings(Collector):
    def __init__(self, project: Project, scripts: Callable[[], Sequence[Path]]) -> None:
        self._project, self._scripts = project, scripts
        self._readers: dict[Path, _Reader] = {}

    def keep_current(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._readers = {
                script: self._readers.get(script) or _Reader(self._project, script)
                for script in self._scripts()
            }
            for reader in self._readers.values():
                reader.refresh()
            stop.wait(READ_SECONDS)

    def collect(self) -> list[Metric]:
        families = {
            name: Metric(
                _PREFIX + name.removesuffix("_total"), text, "counter" if name.endswith("_total") else "gauge"
            )
            for name, text in _HELP.items()
        }
        for reader in self._readers.values():
            for name, labels, value in reader.samples:
                if value is not None:
                    families[name].add_sample(_PREFIX + name, labels, float(value))
        return list(families.values())


def _sync_samples(sync: str, health: SyncHealth) -> Iterator[_Sample]:
    labels = {"sync": sync}
    yield "readable", labels, health.complete and not health.problems
    yield "read_timestamp_seconds", labels, time.time()
    yield "running", labels, True if health.holder else False if health.complete else None
    for table in health.mappings:
        yield from _table_samples(sync, table)


def _table_samples(sync: str, table: TableHealth) -> Iterator[_Sample]:
    status = table.status
    labels = {"sync": sync, "table": ".".join(status.mapping.label), "source": source_name(status.mapping)}
    yield "table_rows", labels, status.rows
    yield "table_lag_seconds", labels, table.lag_seconds
    yield "table_changes_total", labels, status.changes
    yield "table_mended_rows_total", labels, status.audit.mended
    yield "table_proven_equal_timestamp_seconds", labels, proven_equal_at(status.audit)
    for phase in Phase:
        yield "table_phase", labels | {"phase": phase.value}, status.phase is phase
    for found in table.findings:
        yield "table_check_passed", labels | {"check": found.check.value}, found.passed
