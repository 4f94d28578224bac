"""`status`: where each table stands, found out without writing anything."""

import json
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sync_project.cli.once import readable_plans
from sync_project.cli.output import complain, say, source_name, target_name
from sync_project.interfaces.plan import SyncPlan
from sync_project.operations.equality import mending, omission, open_doubt, proven_equal_at
from sync_project.operations.findings import spoken
from sync_project.operations.health import read_health
from sync_project.operations.health_report import SyncHealth, TableHealth
from sync_project.planning import Project

FAILING_CHECKS = 3

_RUN_ID = re.compile(r"[0-9a-f-]{36}")


def show_status(project: Project, scripts: Sequence[Path], *, as_json: bool, strict: bool) -> int:
    """Return the exit code, which says whether all could be read, and if `strict` whether all checks pass."""
    syncs = [(plan, read_health(plan)) for plan in readable_plans(project, scripts)]
    if as_json:
        say(json.dumps({"syncs": [_sync_record(plan, health) for plan, health in syncs]}, indent=2))
    for plan, health in syncs:
        if not as_json:
            say("\n".join([_headline(plan, health), *_table_lines(health.mappings)]))
        for problem in _problems(health):
            complain(f"{plan.name}: {problem}")
    if len(syncs) < len(scripts) or any(health.problems for _, health in syncs):
        return 1
    findings = (found for _, health in syncs for table in health.mappings for found in table.findings)
    return FAILING_CHECKS if strict and not all(found.passed for found in findings) else 0


def _problems(health: SyncHealth) -> list[str]:
    return list(dict.fromkeys(map(str, health.problems)))


def _headline(plan: SyncPlan, health: SyncHealth) -> str:
    if health.holder:
        name = health.holder.name
        return f"{plan.name}: Running in {'Dagster run ' if _RUN_ID.fullmatch(name) else ''}{name}."
    if not health.complete:
        return f"{plan.name}: The state is unknown, as a target did not answer."
    if cron := plan.schedules.materialize:
        return f"{plan.name}: Nothing is running. Its schedule in Dagster is '{cron}' ({plan.schedules.time_zone})."
    return f"{plan.name}: Nothing is running. Start it with `sync-project up` or `sync-project run`."


def _table_lines(mappings: Sequence[TableHealth]) -> list[str]:
    if not mappings:
        return []
    rows = [("TABLE", "PHASE", "ROWS", "LAG", "PROVEN EQUAL", "POSITION"), *map(_cells, mappings)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *bodies = ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    lines = [header]
    for body, each in zip(bodies, mappings, strict=True):
        notes = [f"{found.check}: {found.message}" for found in each.findings if not found.passed]
        if each.last_error and not any(each.last_error in note for note in notes):
            notes.append(f"last error: {each.last_error}")
        audit = each.status.audit
        remarks = (open_doubt(audit), omission(audit), mending(audit))
        lines += [body, *(f"    ! {_printable(note)}" for note in notes)]
        lines += [f"    {_printable(text)}" for text in remarks if text and text not in "".join(notes)]
    return lines


def _cells(each: TableHealth) -> tuple[str, ...]:
    status, lag = each.status, "-" if each.lag_seconds is None else spoken(each.lag_seconds)
    name = _printable(target_name(status.mapping))
    proven = proven_equal_at(status.audit)
    equal = f"{spoken(max(time.time() - proven, 0))} ago" if proven else "not yet"
    return name, status.phase, f"{status.rows:,}", lag, equal, status.position or "-"


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _sync_record(plan: SyncPlan, health: SyncHealth) -> dict[str, Any]:
    return {
        "name": plan.name,
        "running": True if health.holder else False if health.complete else None,
        "worker": health.holder.name if health.holder else None,
        "schedule": plan.schedules.materialize or None,
        "problems": _problems(health),
        "tables": [_table_record(each) for each in health.mappings],
    }


def _table_record(each: TableHealth) -> dict[str, Any]:
    status, audit = each.status, each.status.audit
    return {
        "table": ".".join(status.mapping.label),
        "shard": status.mapping.partition or None,
        "source": source_name(status.mapping),
        "phase": status.phase,
        "position": status.position or None,
        "rows": status.rows,
        "changes": status.changes,
        "lag_seconds": each.lag_seconds,
        "last_error": each.last_error or None,
        "proven_equal_at": proven_equal_at(audit),
        "mended_rows": audit.mended,
        "mended_why": audit.mended_why or None,
        "doubt": open_doubt(audit) or None,
        "difference": audit.difference or None,
        "not_compared": omission(audit) or None,
        "checks": {
            found.check: {"passed": found.passed, "message": found.message, **found.figures}
            for found in each.findings
        },
    }
