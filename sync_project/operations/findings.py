"""What counts as healthy."""

import time
from dataclasses import dataclass

from sync_project.engine.state.task_state import TaskState
from sync_project.interfaces.plan import Schedules
from sync_project.interfaces.reports import TableStatus
from sync_project.interfaces.source import Backlog, RetentionNote
from sync_project.model.status import Phase
from sync_project.operations.equality import equality
from sync_project.operations.health_report import Check, Finding, TableHealth

LAG_LIMIT_SECONDS = 300.0


@dataclass(frozen=True)
class LogDistance:
    """A checkpoint against its source's log. `behind` is None if they could not be compared, due to `problem`.

    `stall_seconds` is for a source that gives no backlog.
    """

    behind: bool | None = None
    backlog: Backlog | None = None
    lost: bool = False
    stall_seconds: float | None = None
    problem: str = ""
    retention: RetentionNote | None = None


def judged(
    status: TableStatus, state: TaskState | None, distance: LogDistance, schedules: Schedules, shortfall: str
) -> TableHealth:
    parked = state is not None and _is_parked(state)
    if state is None or (status.phase is Phase.COPYING and state.published is None):
        return TableHealth(
            status, None, state.lifecycle.interruption.reason if state else "", ()
        )  # there is no table yet
    lag = _lag_seconds(status, distance)
    findings = (
        _lag(status, distance, lag, schedules) if status.phase is Phase.FOLLOWING else _absence(state),
        _altered_values(status),
        Finding(
            Check.NOT_PARKED, not parked, f"Parked. {status.note}" if parked else "Not parked.", severe=True
        ),
        _retention(status, distance),
        equality(status, schedules, shortfall),
    )
    if status.is_blocked:
        findings = (Finding(Check.LAG, False, status.note), *findings[1:])
    last_error = (
        status.note
        if parked or status.is_blocked
        else ""
        if state.lifecycle.interruption.requested
        else state.lifecycle.interruption.reason
    )
    return TableHealth(status, lag, last_error, tuple(filter(None, findings)))


def spoken(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def _lag_seconds(status: TableStatus, distance: LogDistance) -> float | None:
    if status.phase is not Phase.FOLLOWING or distance.behind is None or distance.lost:
        return None
    if not distance.behind:
        return 0.0
    if backlog := distance.backlog:
        return backlog.ages.get(status.mapping.table, backlog.unread_age)
    return distance.stall_seconds


def _is_parked(state: TaskState) -> bool:
    """A table is not mended by being tried again, but only once a try has succeeded."""
    is_retry = state.phase is Phase.COPYING and state.lifecycle.interruption.failures > 0
    return state.phase is Phase.PARKED or is_retry


def _absence(state: TaskState) -> Finding:
    """The lag of a table that does not follow."""
    if state.phase is Phase.RETIRED:
        return Finding(Check.LAG, True, f"It has no log to follow. {state.lifecycle.note}".strip())
    if _is_parked(state):
        return Finding(Check.LAG, False, "It is parked, so it does not follow its source.")
    since = state.lifecycle.interruption.at or (state.snapshot.began_at if state.snapshot else 0)
    recent = not since or time.time() - since <= LAG_LIMIT_SECONDS
    return Finding(
        Check.LAG, recent, f"It is behind until its new copy is whole. {state.lifecycle.note}".strip()
    )


def _lag(
    status: TableStatus, distance: LogDistance, lag: float | None, schedules: Schedules
) -> Finding | None:
    if distance.behind is None or distance.lost:
        reason = "The source has lost that part of its log." if distance.lost else distance.problem
        return Finding(Check.LAG, False, f"The lag is unknown. {reason}".strip())
    if lag is None:
        return None
    backlog = distance.backlog
    if backlog and status.mapping.table in backlog.ages:
        message = f"The oldest change that is waiting is {spoken(lag)} old."
    elif not lag:
        message = "No change was waiting when this was checked."
    elif backlog:
        message = f"The last {spoken(lag)} of the source's log are unapplied, and may hold changes to it."
    else:
        message = f"It is at least {spoken(lag)} behind the source's log."
    now = time.time()
    due = schedules.next_materialization(now - lag) if lag and schedules.materialize else now - lag
    return Finding(Check.LAG, now - due <= LAG_LIMIT_SECONDS, message, {"lag_seconds": round(lag, 3)})


def _altered_values(status: TableStatus) -> Finding:
    message = "No value was altered."
    if status.altered_values:
        message = (
            f"Values that the target could not hold as they were: {status.altered_values:,}. "
            "Mend them at the source; a new copy then starts the count anew."
        )
    figures = {"altered_values": status.altered_values, "zero_dates": status.zero_dates}
    return Finding(Check.ALTERED_VALUES, not status.altered_values, message, figures)


def _retention(status: TableStatus, distance: LogDistance) -> Finding | None:
    if distance.lost:
        message = (
            "The source no longer has its log from the checkpoint on. The next run copies the table again."
        )
        return Finding(Check.RETENTION, False, message)
    if status.position and distance.behind is None:
        return None
    if note := distance.retention:
        return Finding(Check.RETENTION, not note.at_risk, note.message)
    backlog = distance.backlog
    if backlog is None or backlog.kept_seconds is None or backlog.seconds_left is None:
        return Finding(Check.RETENTION, True, "No purge of the checkpoint's log is in sight.")
    left = backlog.seconds_left
    passed = left > backlog.kept_seconds / 2
    message = (
        f"The source may purge the checkpoint's log {f'in {spoken(left)}' if left else 'at any moment'}."
    )
    remedy = "" if passed else " Run the sync before then, or the table has to be copied again."
    return Finding(Check.RETENTION, passed, message + remedy, {"seconds_left": left})
