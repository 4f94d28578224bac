"""`resync`: find the table that a name stands for, and copy it again."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sync_project.cli.once import readable_plans, run_goals
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.reports import Goal, Selection, TableStatus
from sync_project.model.errors import SyncError
from sync_project.model.status import Phase
from sync_project.operations.status import read_status
from sync_project.planning import Project
from sync_project.planning.suggestions import did_you_mean

NAMES_SHOWN = 8


def resync(project: Project, scripts: Sequence[Path], table: str) -> int:
    """Return the exit code."""
    plans = readable_plans(project, scripts)
    if not plans:
        return 1
    statuses = [read_status(plan) for plan in plans]
    mappings = [[each.mapping for each in status.mappings if _can_be_copied(each)] for status in statuses]
    known = [mapping for own in mappings for mapping in own]
    problems = [problem for status in statuses for problem in status.problems]
    if problems and not _matches(table, known):
        raise problems[0]
    selection = select(table, known)
    goal = Goal(only=frozenset({selection}), copy_again=True)
    owners = [plan for plan, own in zip(plans, mappings, strict=True) if any(map(selection.includes, own))]
    return run_goals([(plan, goal) for plan in owners])


def _can_be_copied(status: TableStatus) -> bool:
    return status.phase is not Phase.RETIRED or status.mapping.settings.batch


def select(table: str, mappings: Sequence[TableMapping]) -> Selection:
    matches = _matches(table, mappings)
    if len(matches) == 1:
        return next(iter(matches))
    if matches:
        names = sorted(matches.values())
        more = f", and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
        raise SyncError(
            f"The name {table} fits more than one table.",
            f"Give one of: {', '.join(names[:NAMES_SHOWN])}{more}.",
        )
    known = [name for mapping in mappings for name in _target_names(mapping) + _source_names(mapping)]
    remedy = did_you_mean(table, known, most=1, quote="") or "`sync-project check` lists the tables."
    raise SyncError(f"No sync of this project has a table named {table}.", remedy)


def _matches(table: str, mappings: Sequence[TableMapping]) -> dict[Selection, str]:
    """Maps each table or shard that the name could mean to its unambiguous name."""
    spellings = {table, table.replace("`", "")}
    found = {}
    for mapping in mappings:
        label = ".".join(mapping.label)
        if label in spellings:
            return {Selection(mapping.label): label}
        if spellings.intersection(_target_names(mapping)):
            found[Selection(mapping.label)] = label
        elif spellings.intersection(_source_names(mapping)):
            shard = mapping.partition or None
            found[Selection(mapping.label, shard)] = f"{label}:{shard}" if shard else label
    return found


def _target_names(mapping: TableMapping) -> list[str]:
    catalog, database, name = mapping.label
    table = mapping.target_table
    return [*_endings(catalog, database, name), *_endings(catalog, database, table.namespace, table.name)]


def _source_names(mapping: TableMapping) -> list[str]:
    names = [*_endings(*mapping.source_label), str(mapping.table), mapping.table.name]
    if mapping.partition:
        names += [mapping.partition, *(f"{name}:{mapping.partition}" for name in _target_names(mapping))]
    return names


def _endings(*parts: str) -> Iterator[str]:
    return (".".join(parts[start:]) for start in range(len(parts)))
