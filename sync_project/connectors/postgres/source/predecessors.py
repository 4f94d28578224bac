"""The slots that a sync's tables were read through before its script was renamed or edited."""

import threading

from sync_project.connectors.postgres.source.publication import unless_refused
from sync_project.connectors.postgres.source.session import SourceSession
from sync_project.connectors.postgres.source.slot import Slot
from sync_project.model.schema import TableName


class Predecessors:
    """Another script may still read such a slot, so it is dropped only when all its tables have been taken over.

    A source shares this with its forks, on other threads.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._is_copying = False
        self._found: set[str] = set()
        self._taken: set[TableName] = set()
        self._pending: dict[str, set[TableName]] = {}

    def note(self, slot: str) -> None:
        """A stored position names this slot."""
        with self._lock:
            self._found.add(slot)

    def begin(self) -> None:
        """A copy starts. Until then the caller may be `check`, which must change nothing."""
        self._is_copying = True

    def take_over(self, session: SourceSession, table: TableName) -> None:
        with self._lock:
            if self._is_copying and table not in self._taken:
                self._taken.add(table)
                for slot in self._found:
                    self._pending.setdefault(slot, set()).add(table)
                self.release(session)

    def release(self, session: SourceSession) -> None:
        """A slot that is still being read is left for the next call."""
        with self._lock:
            for name, tables in list(self._pending.items()):
                slot = Slot(session, name)
                with unless_refused():
                    members = slot.publication.tables()
                    if members <= tables:
                        slot.drop()
                    else:
                        slot.publication.withdraw(members & tables)
                    del self._pending[name]
