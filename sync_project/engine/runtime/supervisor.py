"""Keeps a pipeline going on one source: connects in the background, and again after each outage."""

import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress

from sync_project.engine.runtime.pipeline import Pipeline
from sync_project.engine.runtime.requests import Request
from sync_project.interfaces.plan import SourceEndpoint
from sync_project.interfaces.reports import Goal, Observer
from sync_project.interfaces.source import Source
from sync_project.model.changes import Position
from sync_project.model.errors import SyncError, TargetUnavailableError, UnavailableError, UnreadableLogError
from sync_project.model.schema import Listing

OUTAGE_PATIENCE_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 10
_STABLE_SECONDS = 10


def pause_after(failures: int) -> float:
    return float(min(0.1 * 2 ** min(failures, 10), _LONGEST_PAUSE_SECONDS))


class SourceSupervisor:
    """`build` makes the pipeline for a source whose settings have been checked. It may raise."""

    def __init__(
        self,
        endpoint: SourceEndpoint,
        build: Callable[[SourceEndpoint, Source, Listing], Pipeline],
        observer: Observer,
        wake: Callable[[], None],
    ) -> None:
        self.endpoint = endpoint
        self.pipeline: Pipeline | None = None
        self.problem: SyncError | None = None
        self._build, self._observer, self._wake = build, observer, wake
        self._connecting: Future[tuple[Source, Listing]] | None = None
        self._was_connected = False
        self._failures = 0
        self._failed_at = self._retry_at = self._down_since = 0.0
        self._unreadable_from: set[Position | None] | None = None

    def step(self, following: Goal | None, requests: Collection[Request]) -> bool:
        try:
            if self.pipeline is None and not self._connect():
                return False
            return self._run(following, requests)
        except TargetUnavailableError:
            raise
        except SyncError as error:
            self._fail(error, requests)
            return False

    def has_failed(self, request: Request) -> bool:
        """A server that was never reached gets one try. One that drops out gets a while to come back."""
        if self.pipeline is not None or self.problem is None or self._failed_at < request.since:
            return False
        passing = self._was_connected and isinstance(self.problem, UnavailableError)
        return not passing or time.monotonic() - self._down_since > OUTAGE_PATIENCE_SECONDS

    def release_log(self) -> None:
        if self.pipeline is not None:
            with suppress(UnavailableError):  # the pipeline's next step will notice
                self.pipeline.release_log()

    def close(self) -> None:
        if self.pipeline is not None:
            self.pipeline.close()
            self.pipeline = None

    def _run(self, following: Goal | None, requests: Collection[Request]) -> bool:
        pipeline = self.pipeline
        assert pipeline is not None
        try:
            worked = pipeline.step(following, requests)
        except UnreadableLogError as error:
            positions = {task.position for task in pipeline.tasks}
            if positions == self._unreadable_from:
                pipeline.skip_unreadable_log(error.cause)
            self._unreadable_from = positions
            raise
        if self._failures and time.monotonic() - self._retry_at > _STABLE_SECONDS:
            self._failures = 0
        self.problem = None
        return worked

    def _connect(self) -> bool:
        if self._connecting is None:
            if time.monotonic() < self._retry_at:
                return False
            self._connecting = Future()
            threading.Thread(target=self._open, args=[self._connecting], name="connect", daemon=True).start()
        if not self._connecting.done():
            return False
        connecting, self._connecting = self._connecting, None
        source, listing = connecting.result()
        try:
            self.pipeline = self._build(self.endpoint, source, listing)
        except BaseException:
            source.close()
            raise
        self._was_connected = True
        return True

    def _open(self, result: Future[tuple[Source, Listing]]) -> None:
        source = None
        try:
            source = self.endpoint.connect()
            source.check_access()
            result.set_result((source, source.listing()))
        except Exception as error:
            if source is not None:
                source.close()
            result.set_exception(error)
        self._wake()

    def _fail(self, error: SyncError, requests: Collection[Request]) -> None:
        self.close()
        for request in requests:
            request.ends.pop(self.endpoint, None)
        now = time.monotonic()
        if not self._failures:
            self._down_since = now
        retries = self._was_connected or not requests
        if isinstance(error, UnavailableError) and retries and str(error) != str(self.problem):
            self._observer.notice(f"{error.cause} Trying again.")
        self.problem, self._failed_at, self._retry_at = error, now, now + pause_after(self._failures)
        self._failures += 1
