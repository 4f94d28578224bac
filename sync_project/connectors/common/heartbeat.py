"""A lease whose holder sends heartbeats on a connection of its own."""

import secrets
import threading
from abc import ABC, abstractmethod
from typing import Generic, Protocol, TypeVar

from sync_project.model.errors import BusyError
from sync_project.model.status import Holder

TAKEN_OVER = "Another worker has taken over this sync."


class _Connection(Protocol):
    def close(self) -> None: ...


_Session = TypeVar("_Session", bound=_Connection)


class HeartbeatLease(ABC, Generic[_Session]):
    silence_seconds = 20
    beat_seconds = 2.0

    def __init__(self) -> None:
        self._token = secrets.token_hex(8)
        self._id: str | None = None
        self._released = threading.Event()

    def acquire(self, lease: str, holder: str) -> bool:
        self._install()
        if self.holder(lease):
            return False
        beat_session = self._new_beat_session()
        try:
            if not self._take(lease, holder, beat_session):
                return False
            self._id = lease
        except BusyError:
            return False
        finally:
            if self._id is None:
                beat_session.close()
        threading.Thread(target=self._beat, args=[beat_session], name="heartbeat", daemon=True).start()
        return True

    @abstractmethod
    def holder(self, lease: str) -> Holder | None: ...

    @abstractmethod
    def _install(self) -> None: ...

    @abstractmethod
    def _new_beat_session(self) -> _Session: ...

    @abstractmethod
    def _take(self, lease: str, holder: str, beat_session: _Session) -> bool: ...

    @abstractmethod
    def _beat(self, beat_session: _Session) -> None:
        """Sends heartbeats until the lease is released, and then closes the connection."""
