"""The prepared statements that take a table's rows as one array for each column, and when they go stale."""

import time
from collections.abc import Sequence

from sync_project.connectors.postgres.names import column_sql, destination_sql
from sync_project.connectors.postgres.sink.altered_values import forgetting_sql
from sync_project.connectors.postgres.sink.loading import scratch_columns
from sync_project.connectors.postgres.sink.row_statements import RowStatements, row_statements
from sync_project.connectors.postgres.sink.session import SinkSession
from sync_project.connectors.postgres.types import type_sql
from sync_project.model.destination import Destination, NetChanges, TableKind

# A plan that was made for a small table may read all of it, so plans are made anew once a table has grown.
# Others may fill a shared table unseen.
_GROWTH_PER_PLAN, _SECONDS_PER_PLAN, _SECONDS_PER_SHARED_PLAN = 1000, 300, 10


class ArrayStatements:
    def __init__(self, session: SinkSession) -> None:
        self._session = session
        self._texts: dict[tuple[str, str], tuple[object, RowStatements, str]] = {}
        self._growth: dict[str, int] = {}
        self._planned_at, self._has_outgrown_plans = time.monotonic(), False
        self._is_stale = False

    def of(
        self, into: Destination, names: Sequence[str], defaulted: Sequence[str]
    ) -> tuple[RowStatements, str]:
        """Those that write rows, and the one that forgets their original values."""
        place, shape = (into.task, destination_sql(into)), (into, names, defaulted)
        if place not in self._texts or self._texts[place][0] != shape:
            relation, columns = _arrays_sql(into, names), scratch_columns(names)
            self._texts[place] = (
                shape,
                row_statements(into, relation, columns, defaulted, "s.is_new"),
                forgetting_sql(into, relation, columns, len(names) + 2),
            )
        return self._texts[place][1:]

    def note_growth(self, into: Destination, changes: NetChanges) -> None:
        table, growth = destination_sql(into), changes.fresh.true_count - changes.gone.true_count
        self._growth[table] = max(0, self._growth.get(table, 0) + growth)
        seconds = _SECONDS_PER_SHARED_PLAN if into.kind is TableKind.SHARED else _SECONDS_PER_PLAN
        if self._growth[table] > _GROWTH_PER_PLAN or time.monotonic() - self._planned_at > seconds:
            self._has_outgrown_plans = True

    def forget(self) -> None:
        """A prepared statement keeps the types that its table's columns had."""
        self._texts.clear()
        self._is_stale = True

    def refresh(self) -> None:
        """Has the server drop the statements or plans that no longer fit."""
        if self._is_stale:
            self._session.pipeline.forget_prepared()
            self._is_stale = False
        elif self._has_outgrown_plans:
            self._session.send("DISCARD PLANS")
            self._growth, self._planned_at, self._has_outgrown_plans = {}, time.monotonic(), False


def _arrays_sql(into: Destination, names: Sequence[str]) -> str:
    """A relation like a scratch table, from one parameter for each column and two for the flags.

    COALESCE gives an array the type of its column, but not the length, to which a cast would cut values silently.
    The subquery hides the number of rows, or the server would plan each run anew. The comment makes this another
    statement once our types change.
    """
    table, count = destination_sql(into), len(names)
    arrays = [f"COALESCE(${n}, ARRAY[(NULL::{table}).{column_sql(name)}])" for n, name in enumerate(names, 1)]
    arrays += [f"(SELECT ${count + 1}::boolean[])", f"${count + 2}::boolean[]"]
    columns = ", ".join(f"c{n}" for n in range(count))
    types = ", ".join(type_sql(into.layout.column(name).type) for name in names)
    return (
        f"ROWS FROM ({', '.join(f'unnest({a})' for a in arrays)}) s ({columns}, flag, is_new) /* {types} */"
    )
