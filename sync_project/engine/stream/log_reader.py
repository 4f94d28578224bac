"""A thread that reads a source's log ahead of the writer, by a bounded amount."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from sync_project.interfaces.source import ChangeStream
from sync_project.model.changes import Batch

_POLL_SECONDS = 0.2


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
        self._thread = threading.Thread(target=self._read, name="log", daemon=True)
        self._thread.start()

    def take(self, *, wait: bool, timeout: float | None = None) -> Batch | None:
        try:
            item = self._batches.get(block=wait, timeout=timeout)
        except queue.Empty:
            return None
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
        """While the writer has a batch waiting, the next may as well fill up."""
        return float("inf") if self._batches.full() else self._wait_seconds()

    def _hand_over(self, item: Batch | Exception) -> bool:
        while not self._closed:
            with suppress(queue.Full):
                self._batches.put(item, timeout=_POLL_SECONDS)
                self._wake()
                return True
        return False
