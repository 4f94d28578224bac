"""What the rolling comparison has shown about a table, in words and as a health check."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from sync_project.interfaces.plan import Schedules
from sync_project.interfaces.reports import TableStatus
from sync_project.model.audit import Audit
from sync_project.model.status import Phase
from sync_project.operations.health_report import Check, Finding

MENDED_ROWS = "mended_rows"  # Every finding of the rolling comparison has this figure.
_LEAST_GRACE_SECONDS = 300.0


def proven_equal_at(audit: Audit) -> float | None:
    """A proof about the rows before a new copy says nothing about the copy."""
    return audit.equal_at if audit.last and audit.equal_at else None


def open_doubt(audit: Audit) -> str:
    doubt = min(audit.doubts, key=lambda each: each.since, default=None)
    return f"In doubt since {_moment(doubt.since)}, until it is compared: {doubt.reason}." if doubt else ""


def mending(audit: Audit) -> str:
    """A table that was mended by a new copy has a reason and no count."""
    count = f"Mended so far: {_rows(audit.mended)}. " * bool(audit.mended)
    return f"{count}Last found: {audit.mended_why}" if audit.mended_why else ""


def omission(audit: Audit) -> str:
    """What the last pass could say nothing about."""
    if (last := audit.last) is None:
        return ""
    if not last.compared:
        return f"Not compared. {last.left_out}" if last.left_out else ""
    changing = f"Could not tell for {_rows(last.undecided)} that kept changing." * bool(last.undecided)
    return _joined(changing, f"Left out: {last.left_out}." * bool(last.left_out))


def equality(status: TableStatus, schedules: Schedules, shortfall: str = "") -> Finding | None:
    """There is no finding for a table that was not compared, unless it should have been."""
    audit, now, interval = status.audit, time.time(), schedules.audit.interval
    if status.phase is Phase.RETIRED:
        return None
    last, ended = audit.last, _moment(audit.compared_at)
    figures: dict[str, float] = {MENDED_ROWS: audit.mended}
    if last:
        figures |= {"rows": last.rows, "compared_at": audit.compared_at}

    def finding(message: str, as_of: float, *, passed: bool = False, severe: bool = False) -> Finding:
        message = _joined(message, omission(audit), shortfall, open_doubt(audit), mending(audit))
        return Finding(Check.EQUALS_SOURCE, passed, message, figures, severe, as_of)

    if audit.current and audit.current.findings.difference:
        return finding(audit.difference, audit.current.began_at, severe=True)
    if audit.difference:
        return finding(f"Compared at {ended}. {audit.difference}", audit.compared_at, severe=True)
    if status.phase is not Phase.FOLLOWING:
        return None
    if last is None:
        told = "It has not been compared since it was copied."
    else:
        told = f"Equal at {ended}, {_rows(last.rows)}." if last.is_equal else f"Last looked at {ended}."
    if interval and ((overdue := _is_overdue(audit, schedules, now)) or shortfall):
        told += " A comparison is overdue." * overdue
        return finding(told, max(audit.covered_at, now - 2 * interval))
    if last is None or not last.compared:
        return None
    # Rows were read from the start of the pass on, so only a difference counts from its end.
    return finding(told, audit.covered_at, passed=last.is_equal)


def all_equal(statuses: Sequence[TableStatus], passes: Sequence[Finding]) -> Finding | None:
    """For a table with several sources and no failure. It is only equal if each of them was compared."""
    retired = sum(status.phase is Phase.RETIRED for status in statuses)
    if not passes or len(passes) + retired < len(statuses):
        return None
    if len(statuses) == 1:
        return passes[0]
    figures = {name: sum(each.figures[name] for each in passes) for name in (MENDED_ROWS, "rows")}
    oldest = min(each.figures["compared_at"] for each in passes)
    message = _joined(
        f"Equal to {len(passes):,} source tables, each at {_moment(oldest)} or later.",
        f"Left out: {retired:,} that it does not follow." * bool(retired),
        *dict.fromkeys(omission(status.audit) for status in statuses),
        max(open_doubt(status.audit) for status in statuses),
    )
    earliest = min(passes, key=lambda each: each.as_of)
    return replace(earliest, message=message, figures=figures | {"compared_at": oldest})


def _is_overdue(audit: Audit, schedules: Schedules, now: float) -> bool:
    """A pass may take an interval of its own, and on a schedule it begins with a run."""
    interval = schedules.audit.interval or 0
    due = audit.covered_at + interval
    if schedules.materialize and due < now:
        due = schedules.next_materialization(due)
    return now > due + max(interval, _LEAST_GRACE_SECONDS)


def _moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
