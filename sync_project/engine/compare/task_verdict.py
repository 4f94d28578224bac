"""Compares one task with its source: first their definitions, then their rows."""

from collections.abc import Callable
from dataclasses import replace

from sync_project.engine.compare.comparison import Comparison
from sync_project.engine.compare.digests import Digests
from sync_project.engine.compare.examination import Examination, Progress
from sync_project.engine.compare.sides import Sides
from sync_project.engine.compare.verdicts import Verdict
from sync_project.engine.materialize.transform import NotFlagsError
from sync_project.engine.rules.view import as_seen_in
from sync_project.interfaces.source import Source
from sync_project.model.errors import TableError


def task_verdict(
    blank: Verdict,
    comparison: Comparison,
    source: Source,
    sides: Callable[[], Sides],
    digests: Digests,
    progress: Progress,
) -> Verdict:
    """If it is `unreadable` or raises, a read may have broken off and spoiled its connection."""
    if comparison.obstacle:
        return replace(blank, problem=comparison.obstacle)
    try:
        _check_definition(comparison, source)
        return Examination(sides(), digests, progress).verdict(blank)
    except NotFlagsError as error:
        fault = f"The source has more than 0 and 1 in {', '.join(error.names)}, and the target cannot."
    except TableError as error:
        fault = str(error)
    checkpoint, end = progress.checkpoint(), source.end_position()
    if checkpoint and not checkpoint.covers(end) and not progress.catches_up():
        fault += " The sync is not running, so a change that it has yet to apply may be the cause."
    return replace(blank, problem=fault, unreadable=True)


def _check_definition(comparison: Comparison, source: Source) -> None:
    held, now = comparison.schema.table, source.describe(comparison.mapping.table)
    if now is None:
        raise TableError("The source table is gone.")
    found = as_seen_in(comparison.schema, comparison.mapping, source, now).table
    if {c.name: c.type for c in found.columns} != {c.name: c.type for c in held.columns}:
        raise TableError("The source table has other columns than the sync knows of.")
    if held.key and set(found.key) != set(held.key):
        raise TableError("The source table has another key than the sync knows of.")
