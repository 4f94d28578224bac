"""When a table is due to be compared, and how much time that may take. All here is pure."""

import math
from collections.abc import Iterable

from sync_project.model.audit import Audit, AuditSettings

DOUBT_PAUSE_SECONDS = 60  # between the passes for doubts that keep coming
_ASSUMED_ROWS_A_SECOND = 200_000
_ASSUMED_TABLE_SECONDS = 0.05
# Passes begin early, so that a late one is still in time. The first is the earliest, since all tables come due at once.
_LEAD, _FIRST_LEAD = 0.1, 0.5


def due_at(audit: Audit, settings: AuditSettings) -> float:
    times = [math.inf]
    if audit.needs_recheck or (audit.current and (audit.current.doubt or settings.interval)):
        times.append(0.0)
    if audit.doubt:
        times.append(audit.settled_at + DOUBT_PAUSE_SECONDS if audit.settled_at else 0.0)
    if settings.interval:
        times.append(audit.covered_at + settings.interval * (1 - (_LEAD if audit.last else _FIRST_LEAD)))
    return min(times)


def is_owed(then: Audit, now: Audit) -> bool:
    """Whether someone who began to wait `then` still waits for a comparison. A held repair gets a second look."""
    return bool(then.doubts & now.doubts) or (now.is_held and now.compared_at == then.compared_at)


def pass_seconds(audit: Audit, rows: int) -> float:
    """The work of a whole pass: as measured, or else a guess."""
    for findings in (audit.last, audit.current and audit.current.findings):
        if findings and findings.rows:
            return findings.seconds * max(rows / findings.rows, 1)
    return _ASSUMED_TABLE_SECONDS + rows / _ASSUMED_ROWS_A_SECOND


def shortfall(
    settings: AuditSettings, tables: Iterable[tuple[Audit, int]], rows_per_second: int | None
) -> str:
    """For one source's tables with their numbers of rows. Says what would do if the interval cannot be met."""
    tables = list(tables)
    work = sum(pass_seconds(audit, rows) for audit, rows in tables)
    limited = sum(rows for _, rows in tables) / rows_per_second if rows_per_second else 0
    needed, interval = max(work / settings.budget, work + limited), settings.interval
    if interval is None or needed <= interval:
        return ""
    remedies = [f"'verify.interval' to '{_rounded_up(needed / (1 - _LEAD))}'"]
    if work + limited < interval * (1 - _LEAD):
        remedies.append(f"'verify.budget' to '{math.ceil(100 * work / interval / (1 - _LEAD))}%'")
    return f"Comparing all tables takes longer than 'verify.interval'. Set {', or '.join(remedies)}."


def _rounded_up(seconds: float) -> str:
    unit, length = next((u, n) for u, n in (("h", 3600), ("min", 60), ("s", 1)) if seconds >= 2 * n or n == 1)
    return f"{math.ceil(seconds / length)} {unit}"


class Budget:
    """Seconds of work, earned at a `share` of the time that passes. Idle time earns no more than the first `credit`."""

    def __init__(self, share: float, credit: float, now: float) -> None:
        self._share, self._most = share, credit
        self._empty_at = now - credit / share

    def spend(self, seconds: float, now: float) -> None:
        self._empty_at = max(self._empty_at, now - seconds - self._most / self._share) + seconds / self._share

    def forgive(self, now: float) -> None:
        """Work that someone waited for leaves no debt."""
        self._empty_at = min(self._empty_at, now)

    def is_spent(self, now: float) -> bool:
        return now < self._empty_at
