"""Changes rows that are found by their values. They are read and loaded back, since only loads can be fenced."""

from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime

import pyarrow as pa

from sync_project.connectors.mysql.session import quoted
from sync_project.connectors.starrocks.database import Database
from sync_project.connectors.starrocks.encoding import TEXT
from sync_project.connectors.starrocks.loading import OPERATION, Load
from sync_project.connectors.starrocks.names import destination_name, literal, scope_sql, table_name
from sync_project.connectors.starrocks.options import TableOptions
from sync_project.connectors.starrocks.reshaping import rewrite_columns
from sync_project.connectors.starrocks.scanning import VALUES_PER_QUERY, Scanner, live_sql
from sync_project.connectors.starrocks.types import repeats_hours
from sync_project.connectors.starrocks.writing import Writer
from sync_project.model.errors import TableError
from sync_project.model.plan import Metadata
from sync_project.model.rows import Rows
from sync_project.model.schema import DELETED_AT
from sync_project.model.target import Destination, Written
from sync_project.model.types import Kind


def delete_rows(database: Database, into: Destination, origin: str) -> None:
    """`origin` follows FROM, and picks rows of the table `t`. A delete needs a value wherever NULL is refused."""
    table, options = table_name(into.table.name), TableOptions.read(into.options)
    names = [column.name for column in database.inspect(table).values() if not column.nullable]
    query = f"SELECT {', '.join(f't.{quoted(name)}' for name in names)} FROM {origin}"
    with closing(database.session.blocks(query, options.max_rows)) as blocks:
        for block in blocks:
            columns = [pa.array(values, TEXT) for values in (*zip(*block, strict=True), ["1"] * len(block))]
            database.load(Load(table, pa.table(columns, [*names, OPERATION]), options))


class Editor(Scanner):
    """The caller has flushed the table."""

    def edit(
        self, writer: Writer, match: pa.Table, assign: Rows | None, returning: tuple[str, ...]
    ) -> Written:
        into = self._into
        self._verify_exact([*match.column_names, *returning])
        old, origins = self._matching(match)
        new = old
        for name in assign.table.column_names if assign else ():
            assert assign is not None
            new = new.set_column(new.column_names.index(name), name, assign.table.column(name).take(origins))
        if old.num_rows:
            if assign is None or set(assign.table.column_names) & set(into.layout.key):
                writer.add(into, old, pa.repeat(True, old.num_rows))
            if assign is not None:
                writer.add(into, new, pa.repeat(False, old.num_rows))
        grown = -old.num_rows if assign is None and not into.soft_delete else 0
        return Written(grown, 0, old.select(returning), None if assign is None else new.select(returning))

    def spellings(self, match: pa.Table, limit: int) -> pa.Table | None:
        """Plain ASCII can equal only text of the same fold, or text that is not plain ASCII."""
        names, where = match.column_names, scope_sql(self._into)
        self._verify_exact(names)
        text = next(name for name in names if match.schema.field(name).type == TEXT)
        values, column = match.column(text).to_pylist(), self._sql(text)
        if len(values) <= VALUES_PER_QUERY and all(
            value.isascii() and value.isprintable() for value in values
        ):
            folds = ", ".join(literal(value.rstrip(" ").lower()) for value in values)
            where += f" AND (lower(rtrim({column})) IN ({folds}) OR {column} NOT REGEXP '^[ -~]*$')"
        found = self._read(names, f"{where} LIMIT {limit + 1}", "DISTINCT ")
        return found.drop_null() if found.num_rows <= limit else None

    def _matching(self, match: pa.Table) -> tuple[pa.Table, pa.Array]:
        """The rows, and for each the row of `match` that it equals."""
        names, parts, origins = match.column_names, [], []
        for start in range(0, match.num_rows or 1, VALUES_PER_QUERY):
            part = match.slice(start, VALUES_PER_QUERY)
            wanted = {key: start + n for n, key in enumerate(self._keys(part, names))}
            rows = self._read(self._into.schema.names, f"{live_sql(self._into)} AND {self._among_sql(part)}")
            pairs = [(n, wanted[key]) for n, key in enumerate(self._keys(rows, names)) if key in wanted]
            parts.append(rows.take(pa.array([n for n, _ in pairs], pa.int64())))
            origins += [origin for _, origin in pairs]
        return pa.concat_tables(parts), pa.array(origins, pa.int64())

    def _verify_exact(self, names: Sequence[str]) -> None:
        layout = self._into.layout
        for name in set(names) - set(layout.key):
            kind = layout.column(name).type.kind
            # A decimal that StarRocks has itself turned into text may have more zeros than ours.
            padded = kind is Kind.DECIMAL and self._columns[name].type.name == "VARCHAR"
            if padded or (kind is Kind.INSTANT and repeats_hours(self._zone)):
                raise TableError(f"rows cannot be found exactly by {name}, as it is stored in StarRocks")


def clear(database: Database, into: Destination) -> Written:
    table = destination_name(into)
    if not database.inspect(table):
        return Written()
    if into.soft_delete:
        rewrite_columns(database, into, {}, deletion_marks(into), live_sql(into))
        return Written()
    count = database.count(table, scope_sql(into))
    if into.scope and not into.staged:
        delete_rows(database, into, f"{database.sql(table)} t WHERE {scope_sql(into)}")
    else:
        database.await_job(table)
        database.define(f"TRUNCATE TABLE {database.sql(table)}")
    return Written(-count)


def deletion_marks(into: Destination) -> pa.Table:
    now = datetime.now(UTC)
    marks = {DELETED_AT: now, Metadata.TIME.value: now.replace(microsecond=0), Metadata.OPERATION.value: "-D"}
    return pa.table({name: [value] for name, value in marks.items() if name in into.schema.volatile})
