"""Has a sync's lease holder read again the rows that a verification found to differ."""

import base64
import json
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.ledger import Unit
from sync_project.engine.shaping import stamped, table_destination
from sync_project.engine.verifying.comparison import Comparison
from sync_project.engine.verifying.rereading import UnexplainedError, earlier, logged_rows
from sync_project.model.changes import RowChanges
from sync_project.model.errors import TableError
from sync_project.model.plan import Startup
from sync_project.model.reports import Goal, Phase, Selection
from sync_project.model.rows import Rows, as_type, padded
from sync_project.model.source import Cursor, Rereader, Source, TableReader
from sync_project.model.verdicts import Verdict

_MOST_KEYS, _MOST_KEY_BYTES = 2000, 300_000  # a request is one value in the target, and the sync waits for it
_MOST_RECOUNTED = 5_000_000


@dataclass(frozen=True)
class Repair:
    """With no `keys`, the unit is copied again, unless it is the `strays` of its table that are to go."""

    unit: str
    keys: pa.Table | None = None
    strays: bool = False

    def dump(self) -> str:
        sink = pa.BufferOutputStream()
        if self.keys is not None:
            with pa.ipc.new_stream(sink, self.keys.schema) as writer:
                writer.write_table(self.keys)
        return json.dumps([self.unit, base64.b64encode(sink.getvalue()).decode(), self.strays])

    @classmethod
    def load(cls, text: str) -> "Repair":
        unit, keys, strays = json.loads(text)
        return cls(unit, pa.ipc.open_stream(base64.b64decode(keys)).read_all() if keys else None, strays)


def repair_goals(verdict: Verdict) -> Iterator[Goal]:
    only = frozenset({Selection.of(verdict.feed)})
    keys = verdict.source_keys
    if verdict.unreadable or (verdict.differences and (keys is None or verdict.unexamined)):
        yield Goal(only=only, repair=Repair(verdict.unit, strays=verdict.strays).dump())
    elif verdict.differences and keys is not None:
        step = max(1, min(_MOST_KEYS, _MOST_KEY_BYTES * keys.num_rows // keys.nbytes))
        for start in range(0, keys.num_rows, step):
            yield Goal(only=only, repair=Repair(verdict.unit, keys.slice(start, step)).dump())
    elif not verdict.passed:
        yield Goal(only=only)


def mending(unit: Unit, repair: Repair, source: Source) -> RowChanges | None:
    """Changes that make these rows what they were at the unit's checkpoint, which must not move meanwhile.

    They are the rows as they are now, less those that the log has changed since. None if that cannot be known.
    """
    if repair.keys is None:
        return None
    with closing(source.reader()) as reader:
        return _mending(unit, repair.keys, source, reader)


def _mending(unit: Unit, keys: pa.Table, source: Source, reader: TableReader) -> RowChanges | None:
    assert unit.position and unit.table.layout
    comparison = Comparison(unit.feed, unit.state, unit.table.layout)
    table, schema, key = unit.feed.table, comparison.schema.table, keys.column_names
    if not (comparison.mends_by_key and isinstance(reader, Rereader) and set(key) == set(schema.key)):
        return None
    try:
        keys = pa.table({name: as_type(keys.column(name), schema.column(name).type) for name in key})
        keys = keys.group_by(key).aggregate([])
        since = earlier(source.load_position(unit.position), source.start_position(Startup()))
        found = list(reader.lookup(table, comparison.schema, keys))
        cursor = Cursor(unit.handle, table, comparison.schema, since)
        for rows in logged_rows(source, reader, [cursor], source.end_position()):
            keys = keys.join(rows.table.select(key), key, join_type="left anti")
    except (UnexplainedError, TableError, pa.ArrowException):
        return None
    olds = padded(keys, schema)
    # A collation may have found other spellings of a key too.
    news = [rows.take(_among(rows.table, keys)) for rows in found]
    both = Rows.concat([olds, *(rows.with_table(rows.table.select(schema.names)) for rows in news)])
    both = stamped(unit.feed, int(time.time()), both)
    return RowChanges(unit.handle, both, pc.greater_equal(pa.arange(0, len(both)), len(olds)))


def recount(unit: Unit) -> None:
    """Whoever else added or took rows did not count them. In a large table, counting would hold up the sync."""
    state, layout, settings = unit.state, unit.table.layout, unit.feed.settings
    if state.phase is not Phase.FOLLOWING or layout is None or settings.inserts or settings.soft_delete:
        return
    if state.counters.rows <= _MOST_RECOUNTED:
        blocks = unit.ledger.target.scan(table_destination(unit.feed, state, layout), layout.key[-1:], None)
        rows = sum(block.num_rows for block in blocks)
        with unit.ledger.transaction():
            unit.ledger.count(unit.id, replace(state.counters, rows=rows))


def _among(rows: pa.Table, keys: pa.Table) -> pa.Array:
    numbered = rows.select(keys.column_names).append_column("\0", pa.arange(0, rows.num_rows))
    return numbered.join(keys, keys.column_names, join_type="left semi").column("\0").combine_chunks()
