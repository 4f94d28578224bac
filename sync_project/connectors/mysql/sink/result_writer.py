"""Writes an INSERT's results, so that a user's unique indexes and foreign keys judge only the outcome."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from sync_project.connectors.mysql.sink.foreign_keys import ForeignKeys
from sync_project.connectors.mysql.sink.result_table import ResultTable
from sync_project.connectors.mysql.sink.session import writing_late
from sync_project.connectors.mysql.sink.stage import Stage
from sync_project.connectors.mysql.sink.values import literals
from sync_project.model.destination import Destination
from sync_project.model.errors import DriftError


class ResultWriter:
    """Serves one transaction. A row whose unique value is still taken waits for the end of it."""

    def __init__(self, foreign_keys: ForeignKeys) -> None:
        self._foreign_keys = foreign_keys
        self._waiting: dict[str, tuple[Destination, ResultTable, pa.Table]] = {}

    def write(self, into: Destination, table: ResultTable, gone: pa.Table, staying: pa.Table) -> None:
        """Deletes come first, since the table's collation may find a new key equal to a deleted one."""
        if key := into.schema.key:
            if self._waiting:
                self._call_off(into, pa.concat_tables([gone.select(key), staying.select(key)]), gone)
            gone = gone.select(key)
            if gone.num_rows and not self._foreign_keys.defers(into.table.name, table):
                table.change_keys(gone, staying)
        elif gone.num_rows:  # A row may go that has only just come.
            if into.task in self._waiting:
                staying = pa.concat_tables([self._waiting.pop(into.task)[2], staying])
            gone, staying = _less(gone, staying), _less(staying, gone)
        if gone.num_rows:
            with self._foreign_keys.deferred(into, table, gone):
                if key:
                    table.delete(gone)
                elif table.delete_equal_rows(gone) != gone.num_rows:
                    raise DriftError(f"{into.table} lacks a row that the source has deleted or changed.")
        if staying.num_rows:
            with self._foreign_keys.deferred(into, table, staying):
                refused = table.upsert(staying)
            if into.task in self._waiting:
                refused = pa.concat_tables([self._waiting[into.task][2], refused])
            if refused.num_rows:
                self._waiting[into.task] = into, table, refused

    def write_stage(self, into: Destination, table: ResultTable, staged: Stage) -> None:
        if table.can_take(staged):
            with self._foreign_keys.deferred(into, table, None):
                table.take(staged)
            return
        for page in staged.pages(into.schema.names):
            self.write(into, table, page.slice(0, 0), page)

    def finish(self) -> None:
        """Before the commit. All rows that wait give up their old values before any takes its new one."""
        waiting, lifted = list(self._waiting.values()), {}
        for is_lifting in (True, False):
            for number, (into, table, rows) in enumerate(waiting):
                with writing_late(into.table, [into.task]):
                    if is_lifting:
                        lifted[number] = table.lift(rows, f"_sync_{number}")
                    else:
                        with self._foreign_keys.deferred(into, table, rows.slice(0, 0)):
                            table.put_back(rows, lifted[number])
        self._foreign_keys.finish()

    def _call_off(self, into: Destination, written: pa.Table, gone: pa.Table) -> None:
        """A row no longer waits once its task writes it again, or any task deletes it."""
        for task, (other, table, rows) in self._waiting.items():
            if other.table == into.table:
                keys = written if task == into.task else gone
                self._waiting[task] = other, table, _less(rows, keys, into.schema.key)


def _less(rows: pa.Table, others: pa.Table, names: Sequence[str] = ()) -> pa.Table:
    """Each of the others takes away one row that equals it in these columns, or in all."""
    names = names or rows.column_names
    unwanted, kept = Counter(literals(others.select(names))), []
    for row in literals(rows.select(names)):
        kept.append(unwanted[row] <= 0)
        unwanted[row] -= 1
    return rows.filter(pa.array(kept, pa.bool_()))
