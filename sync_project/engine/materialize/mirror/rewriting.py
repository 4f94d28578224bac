"""Changes all of a task's rows by way of a stage, with those that are no longer live."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from operator import and_

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.materialize.transform import table_destination
from sync_project.engine.tasks.task import TableTask
from sync_project.model.destination import Deletes, Destination, TableKind
from sync_project.model.errors import TableError
from sync_project.model.rows import as_type, padded
from sync_project.model.schema import TableSchema
from sync_project.model.settings import Mutation
from sync_project.model.stages import new_stage
from sync_project.model.value_texts import converted

Conversion = Callable[[pa.ChunkedArray], pa.Array]


def rewrite_rows(task: TableTask, layout: TableSchema, conversions: Mapping[str, Conversion]) -> None:
    """Gives the table this layout. Columns with no conversion keep their values, and new ones are null.

    A new type is one for other shards too. Their rows then go the same way, but get none of the `conversions`.
    """
    old = task.table.layout
    assert old is not None
    table = table_destination(task.mapping, replace(task.state, published=old, snapshot_id=""), old)
    table = replace(table, deletes=Deletes.REMOVE, mutation=Mutation.UPDATE)
    if layout.retypes(old):
        table = replace(table, scope=())
    into = replace(table, layout=layout, schema=layout)
    stage = replace(into, snapshot_id=new_stage(task.id), kind=TableKind.STAGE)

    def rewritten(rows: pa.Table, conversions: Mapping[str, Conversion]) -> pa.Table:
        columns = {
            name: as_type(pa.chunked_array([conversions[name](values)]), layout.column(name).type)
            if name in conversions
            else converted(values, old.column(name).type, layout.column(name).type)
            for name, values in zip(rows.column_names, rows.columns, strict=True)
        }
        rows = padded(pa.table(columns), layout).table
        if any(pc.any(pc.is_null(rows.column(name))).as_py() for name in layout.key):
            raise _unfit_key(into)
        return rows

    def blocks() -> Iterator[pa.Table]:
        for rows in task.sink.pages(table, [name for name in old.names if layout.find(name)]):
            tests = (pc.field(name) == value for name, value in task.state.shard)
            is_own = reduce(and_, tests, pc.scalar(True))
            if own := rows.filter(is_own):
                yield rewritten(own, conversions)
            if others := rows.filter(~is_own):
                yield rewritten(others, {})

    if task.sink.fill_stage(stage, blocks()) != task.sink.count(stage):
        raise _unfit_key(into)
    task.sink.publish(stage, into, task.sync)


def _unfit_key(into: Destination) -> TableError:
    return TableError(
        f"The new key ({', '.join(into.layout.row_key)}) does not tell apart the old rows that {into.table} keeps.",
        "Rename the table at the target. It keeps them, and a new one is made.",
    )
