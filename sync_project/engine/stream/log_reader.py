"""A thread that reads a source's log ahead of the writer, by a bounded amount."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from sync_project.interfaces.source import ChangeStream
from sync_project.model.changes import Batch

_POLL_SECONDS = 0.2
_LEAST_GAP_SECONDS = 0.01  # between two batches, or steady traffic would cost a commit for each transaction


class LogReader:
    def __init__(
        self,
        stream: ChangeStream,
        wait_seconds: Callable[[], float],
        batch_bytes: int,
        wake: Callable[[], None],
    ) -> None:
        self._stream, self._wait_seconds, self._wake = stream, wait_seconds, wake
        self._batch_bytes = batch_bytes
        self._batches: queue.Queue[Batch | Exception] = queue.Queue(maxsize=1)
        self._closed = False
        self._is_awaited, self._handed_at = True, 0.0
        self._thread = threading.Thread(target=self._read, name="log", daemon=True)
        self._thread.start()

    def take(self, *, wait: bool, timeout: float | None = None) -> Batch | None:
        self._is_awaited = True
        try:
            item = self._batches.get(block=wait, timeout=timeout)
        except queue.Empty:
            return None
        self._is_awaited = False
        if isinstance(item, Exception):
            raise item
        return item

    def close(self) -> None:
        self._closed = True
        self._stream.interrupt()
        with suppress(queue.Empty):
            self._batches.get_nowait()
        self._thread.join(1)

    def _read(self) -> None:
        try:
            for batch in self._stream.batches(self._patience, self._batch_bytes):
                if not self._hand_over(batch):
                    return
        except Exception as error:
            self._hand_over(error)

    def _patience(self) -> float:
        """Until the writer asks for a batch, the next may as well fill up."""
        is_free = self._is_awaited and self._batches.empty()
        is_due = is_free and time.monotonic() - self._handed_at >= _LEAST_GAP_SECONDS
        return self._wait_seconds() if is_due else float("inf")

    def _hand_over(self, item: Batch | Exception) -> bool:
        while not self._closed:
            with suppress(queue.Full):
                self._batches.put(item, timeout=_POLL_SECONDS)
                self._handed_at = time.monotonic()
                self._wake()
                return True
        return False
