"""The dependencies between the assets of all syncs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter

from sync_project.orchestration.discovery import Key, KnownTable, Label, known_table
from sync_project.orchestration.sync import LoadedSync


class Graph:
    """`shared` maps each table that several scripts insert into to those syncs."""

    def __init__(self, syncs: Sequence[LoadedSync]) -> None:
        writers: dict[Label, list[LoadedSync]] = defaultdict(list)
        self.tables: dict[Label, KnownTable] = {}
        for sync in syncs:
            for table in sync.tables:
                writers[table.label].append(sync)
                self.tables[table.label] = table
        self.shared = {label: own for label, own in writers.items() if len(own) > 1}
        for label, own in self.shared.items():
            mappings = [
                mapping for sync in own for mapping in sync.cache.loaded.mappings if mapping.label == label
            ]
            self.tables[label] = known_table(mappings)
        # Dagster allows no cycle, so an edge that would close one is left out.
        self.parents: dict[Key, list[Key]] = {}
        for label, table in sorted(self.tables.items()):
            self.parents[label] = [each.key for each in table.upstreams if not self._reaches(each.key, label)]

    def checked_by(self, sync: LoadedSync) -> dict[Label, list[LoadedSync]]:
        """Maps each table that this sync checks to its writers. A shared table is checked by its first writer."""
        writers = {table.label: self.shared.get(table.label, [sync]) for table in sync.tables}
        return {label: own for label, own in writers.items() if own[0] is sync}

    def in_order(self, labels: Iterable[Label]) -> list[Label]:
        """Sorts tables so that each comes after its upstream tables."""
        ranks = {key: rank for rank, key in enumerate(TopologicalSorter(self.parents).static_order())}
        return sorted(labels, key=ranks.__getitem__)

    def _reaches(self, start: Key, goal: Key) -> bool:
        seen, waiting = {start}, [start]
        while waiting:
            new = set(self.parents.get(waiting.pop(), ())) - seen
            seen |= new
            waiting += new
        return goal in seen
