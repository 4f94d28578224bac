"""Where a sink keeps what syncs remember. These names are stored, so they cannot change."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RecordKind:
    """With no `key`, records are only ever added. The store sets a `time_field` when it adds one."""

    name: str
    key: tuple[str, ...]
    fields: tuple[str, ...]
    time_field: str = ""


_TABLE = ("table_schema", "table_name")
TABLES = RecordKind("tables", _TABLE, ("lease", "state"))  # the lease adds these, and the engine sets `state`
TASKS = RecordKind(
    "units",
    ("id",),
    (*_TABLE, "source_database", "source_table", "phase", "note", "checkpoint", "counters", "state"),
)
CHECKPOINTS = RecordKind("checkpoints", ("id",), ("position",))
DOUBTS = RecordKind("doubts", ("unit",), ())  # only where the sink is not atomic
HISTORY = RecordKind("history", (), (*_TABLE, "unit", "event"), "at")
REQUESTS = RecordKind("requests", ("id",), ("lease", "body", "error"), "asked_at")
CHUNKS = RecordKind(
    "chunks", (), ("stage", "number", "lower_bound", "upper_bound", "row_count", "zero_dates")
)
ALTERED_VALUES = RecordKind("altered_values", (), ("generation",))  # the sink adds these as it writes rows


class RecordStore(Protocol):
    """`where` gives the values that fields may have. Reading needs no lease, and finds nothing in a new database."""

    def read(self, kind: RecordKind, fields: Sequence[str], **where: Collection[object]) -> list[Any]:
        """A tuple for each record. It sees what the open transaction has written."""

    def count(self, kind: RecordKind, **where: Collection[object]) -> int: ...

    def write(self, kind: RecordKind, records: Sequence[Mapping[str, object]]) -> None:
        """Records with all their fields are added or replaced. Those with only some update the stored ones."""

    def delete(self, kind: RecordKind, days_old: int = 0, **where: Collection[object]) -> None: ...
