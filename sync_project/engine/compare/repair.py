"""Has a sync's lease holder read again the rows that a verification found to differ."""

import json
import time
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.compare.comparison import Comparison
from sync_project.engine.compare.reread import UnexplainedError, earlier, logged_rows
from sync_project.engine.compare.verdicts import Verdict
from sync_project.engine.materialize.transform import stamped
from sync_project.engine.rules.view import log_cursor, visible_rows
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.source import Rereader, TableReader
from sync_project.model.changes import RowChanges
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows, as_type, packed, padded, positions_in, unpacked
from sync_project.model.settings import Startup

_MOST_KEYS, _MOST_KEY_BYTES = 2000, 300_000  # a request is one value in the target, and the sync waits for it
_MOST_ROW_BYTES = 8 << 20


@dataclass(frozen=True)
class Repair:
    """With no `keys`, the task is copied again, unless it is the `orphan_rows` of its table that are to go."""

    task: str
    keys: pa.Table | None = None
    orphan_rows: bool = False

    def dump(self) -> str:
        return json.dumps([self.task, "" if self.keys is None else packed(self.keys), self.orphan_rows])

    @classmethod
    def load(cls, text: str) -> "Repair":
        task, keys, orphan_rows = json.loads(text)
        return cls(task, unpacked(keys) if keys else None, orphan_rows)


def repairs_for(verdict: Verdict) -> list[Repair]:
    keys = verdict.source_keys
    if verdict.unreadable or (verdict.differences and (keys is None or verdict.unexamined)):
        return [Repair(verdict.task, orphan_rows=verdict.orphan_rows)]
    if not verdict.differences or keys is None:
        return []
    fitting = (_MOST_KEY_BYTES * keys.num_rows // keys.nbytes, _MOST_ROW_BYTES // max(verdict.row_bytes, 1))
    step = max(1, min(_MOST_KEYS, *fitting))
    return [Repair(verdict.task, keys.slice(start, step)) for start in range(0, keys.num_rows, step)]


def corrections(task: TableTask, repair: Repair) -> RowChanges | None:
    """Changes that make these rows what they were at the task's checkpoint, which must not move meanwhile.

    They are the rows as they are now, less those that the log has changed since. None if that cannot be known.
    """
    if repair.keys is None:
        return None
    with closing(task.source.reader()) as reader:
        return _corrections(task, repair.keys, reader)


def _corrections(task: TableTask, keys: pa.Table, reader: TableReader) -> RowChanges | None:
    source = task.source
    assert task.position and task.table.layout
    comparison = Comparison(task.mapping, task.state, task.table.layout)
    table, schema, key = task.mapping.table, comparison.schema.table, keys.column_names
    if not (comparison.mends_by_key and isinstance(reader, Rereader) and set(key) == set(schema.key)):
        return None
    try:
        keys = pa.table({name: as_type(keys.column(name), schema.column(name).type) for name in key})
        keys = keys.group_by(key).aggregate([])
        since = earlier(task.position, source.start_position(Startup()))
        visible = partial(visible_rows, task.mapping, comparison.schema.view)
        found = list(map(visible, reader.lookup(table, comparison.schema, keys)))
        cursor = log_cursor(task.handle, task.mapping, comparison.schema, since)
        for rows in logged_rows(source, reader, [cursor], source.end_position()):
            keys = keys.join(visible(rows).table.select(key), key, join_type="left anti")
    except (UnexplainedError, TableError, pa.ArrowException):
        return None
    olds = padded(keys, schema)
    # A collation may have found other spellings of a key too.
    news = [rows.take(pc.indices_nonzero(pc.is_valid(positions_in(rows.table, keys)))) for rows in found]
    both = Rows.concat([olds, *(rows.with_table(rows.table.select(schema.names)) for rows in news)])
    both = stamped(task.mapping, int(time.time()), both)
    return RowChanges(task.handle, both, pc.greater_equal(pa.arange(0, len(both)), len(olds)), is_repair=True)
