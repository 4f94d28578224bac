"""A place in the binlogs of Hologres, where each shard of each table has its own."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from sync_project.model.schema import TableName

_PREFIX = "hologres "


@dataclass(frozen=True)
class Mark:
    """The last event of each shard, or 0. At `read_at`, on the server's clock, there was no later one."""

    table_id: str
    version: str
    ttl: int
    read_at: float
    lsns: tuple[int, ...]

    def is_of(self, other: "Mark") -> bool:
        return (self.table_id, len(self.lsns)) == (other.table_id, len(other.lsns))

    def covers(self, other: "Mark") -> bool:
        return self.is_of(other) and all(a >= b for a, b in zip(self.lsns, other.lsns, strict=True))

    def is_current(self, end: "Mark") -> bool:
        """After half its time to live, a log that looks unchanged may have had events that expired."""
        return self.covers(end) and self.version == end.version and end.read_at - self.read_at < end.ttl / 2


@dataclass(frozen=True)
class BinlogPosition:
    """It has only the tables that are read, so writes to others do not put it behind. An end has all tables."""

    marks: tuple[tuple[TableName, Mark], ...] = ()
    is_end: bool = False

    @staticmethod
    def of(marks: Mapping[TableName, Mark], *, is_end: bool = False) -> "BinlogPosition":
        return BinlogPosition(tuple(sorted(marks.items())), is_end)

    def covers(self, other: "BinlogPosition") -> bool:
        theirs = dict(other.marks)
        if self.is_end:  # the stream finds the tables whose log has gone back
            return True
        if other.is_end:
            return all(table in theirs and mark.is_current(theirs[table]) for table, mark in self.marks)
        return all(mark.covers(theirs[table]) for table, mark in self.marks if table in theirs)

    def advanced_to(self, other: "BinlogPosition") -> "BinlogPosition":
        """`other` comes from the stream, which has every table that is still of interest."""
        ours, marks = dict(self.marks), dict(other.marks)
        for table, mark in marks.items():
            if table in ours and mark.is_of(ours[table]):
                marks[table] = replace(mark, lsns=tuple(map(max, mark.lsns, ours[table].lsns)))
        return BinlogPosition.of(marks)

    def dump(self) -> str:
        marks = [
            [[table.namespace, table.name], [mark.table_id, mark.version, mark.ttl, mark.read_at, mark.lsns]]
            for table, mark in self.marks
        ]
        return _PREFIX + json.dumps([marks, self.is_end])

    @staticmethod
    def load(text: str) -> "BinlogPosition":
        marks, is_end = json.loads(text.removeprefix(_PREFIX)) if text.startswith(_PREFIX) else ([], False)
        return BinlogPosition.of(
            {
                TableName(*table): Mark(id, version, ttl, at, tuple(lsns))
                for table, (id, version, ttl, at, lsns) in marks
            },
            is_end=is_end,
        )

    def __str__(self) -> str:
        shown = [f"{table} {'/'.join(map(str, mark.lsns))}" for table, mark in self.marks[:3]]
        return ", ".join(shown + ["..."] * (len(self.marks) > len(shown)))
