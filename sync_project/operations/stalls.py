"""Estimates the lag behind a source that cannot date its log, from repeated looks at the checkpoint."""

import time

from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.reports import TableStatus


class Stalls:
    def __init__(self) -> None:
        self._seen: dict[TableMapping, tuple[str, float, int]] = {}

    def lag_seconds(self, status: TableStatus, checkpoint: str, *, behind: bool) -> float:
        """How long the checkpoint has stood still behind the log, or how late the changes since the last look came."""
        now = time.monotonic()
        stuck_at, since, changes = self._seen.get(status.mapping, ("", now, status.changes))
        since = since if stuck_at == checkpoint else now
        self._seen[status.mapping] = (checkpoint if behind else "", since, status.changes)
        late = status.lag_seconds if status.changes != changes else None
        return max(now - since, late or 0.0) if behind else 0.0
