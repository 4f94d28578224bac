"""What the projects of one code location need to know of each other."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import dagster as dg

from sync_project.model.errors import SyncError
from sync_project.orchestration.assets.graph import Graph
from sync_project.orchestration.discovery import Key
from sync_project.orchestration.names import asset_key
from sync_project.orchestration.sync import Script
from sync_project.planning import Project


@dataclass(frozen=True)
class _Usage:
    """`leases` pairs each sync's name with the key of each of its target databases."""

    root: Path
    reads: set[Key]
    writes: set[Key]
    leases: set[tuple[str, str]]


_loaded: dict[str, _Usage] = {}


def join_location(project: Project, scripts: Iterable[Script], graph: Graph) -> set[dg.AssetKey]:
    """Refuses a clash with the projects that were loaded earlier, and returns the sources that they define."""
    own = _Usage(
        project.root,
        {each.key for table in graph.tables.values() for each in table.upstreams},
        set(graph.tables),
        {(script.plan.name, route.target.key) for script in scripts for route in script.plan.routes},
    )
    defined: set[Key] = set()
    for name, other in _loaded.items():
        if name == project.name:  # This project is being loaded again, and keeps its turn.
            break
        if other.root != own.root:
            _refuse_clash(other, own)
            defined |= other.reads | other.writes
    _loaded[project.name] = own
    return set(map(asset_key, defined & own.reads))


def _refuse_clash(earlier: _Usage, later: _Usage) -> None:
    both = f"The projects {earlier.root} and {later.root}"
    if leases := earlier.leases & later.leases:
        raise SyncError(
            f"{both} each have a sync `{min(leases)[0]}` that writes the same database.",
            "Rename one script: a database knows a sync by its name.",
        )
    if tables := earlier.writes & later.writes:
        raise SyncError(
            f"{both} each write {'.'.join(min(tables))}.",
            "Leave that table to one of them. If they mean different servers, rename one's catalog.",
        )
    if tables := earlier.reads & later.writes:
        raise SyncError(
            f"The project {earlier.root} reads {'.'.join(min(tables))}, which {later.root} writes.",
            "Load the one that writes it first.",
        )
