"""The table that an INSERT fills, whose types, collations and indexes are its owner's choice.

A row is updated only if the table has its key byte for byte, and is inserted otherwise. So a key that the
collation takes for another is an error, and never overwrites that row.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.client import RefusedError, quoted
from sync_project.connectors.mysql.definition import INTEGER_BYTES
from sync_project.connectors.mysql.sink.pacing import portions
from sync_project.connectors.mysql.sink.session import DUPLICATE, REFERRED_TO, SinkSession
from sync_project.connectors.mysql.sink.stage import Stage
from sync_project.connectors.mysql.sink.table import Table
from sync_project.connectors.mysql.sink.values import TEXTS, Literals, literals, tuples
from sync_project.model.destination import Destination
from sync_project.model.errors import DriftError, SyncError, TableError
from sync_project.model.rows import key_text
from sync_project.model.schema import TableName
from sync_project.model.settings import Mutation
from sync_project.model.types import Kind

_STORED_AS_GIVEN = {*INTEGER_BYTES, "varchar", "varbinary", "date"}


@dataclass(frozen=True)
class NativeColumn:
    type: str
    nullable: bool
    has_default: bool
    generated: bool
    counts: bool


def native_columns(session: SinkSession, table: TableName) -> dict[str, NativeColumn]:
    """Empty if there is no such table. Raises TableError for one that has no transactions."""
    where, name = "WHERE table_schema = DATABASE() AND table_name = %s", [table.name]
    engine = session.value(f"SELECT engine FROM information_schema.tables {where}", name)
    if engine and engine != "InnoDB":
        raise TableError(
            f"{table} uses the engine {engine}, so its rows could not commit together with the checkpoint.",
            f"Run: ALTER TABLE {quoted(table.name)} ENGINE = InnoDB;",
        )
    rows = session.rows(
        f"""SELECT column_name, data_type, is_nullable = 'YES', column_default IS NOT NULL, extra
            FROM information_schema.columns {where}""",
        name,
    )
    return {
        name: NativeColumn(
            kind, nullable, default, bool(re.search("VIRTUAL|STORED", extra)), "auto_increment" in extra
        )
        for name, kind, nullable, default, extra in rows
    }


@contextmanager
def without_foreign_keys(session: SinkSession) -> Iterator[None]:
    session.execute("SET foreign_key_checks = 0")
    try:
        yield
    except BaseException:
        with suppress(SyncError):
            session.execute("SET foreign_key_checks = 1")
        raise
    session.execute("SET foreign_key_checks = 1")


class ResultTable(Table):
    def __init__(self, session: SinkSession, into: Destination) -> None:
        super().__init__(session, quoted(into.table.name), into.schema)
        self._name, self._mutation = into.table, into.mutation
        self._native = native = native_columns(session, into.table)
        if missing := [name for name in into.schema.names if name not in native]:
            raise DriftError(f"{into.table} or its column {missing[0]} is gone from the target.")
        for column in into.schema.columns:
            if column.type.kind is Kind.GEOMETRY:
                raise TableError(
                    f"The column {column.name} of {into.table} is spatial, and those cannot be written.",
                    "Leave it out of the INSERT's column list.",
                )
        others = {n: c for n, c in native.items() if not (into.schema.find(n) or c.generated or c.counts)}
        self._cleared = list(others) if into.mutation is Mutation.REPLACE else []
        indexed = session.rows(
            """SELECT index_name, column_name FROM information_schema.statistics
               WHERE table_schema = DATABASE() AND table_name = %s AND non_unique = 0""",
            [into.table.name],
        )
        unique_indexes = len({index for index, _ in indexed})
        self._unique = [n for n in {name for _, name in indexed} - {*into.schema.key} if into.schema.find(n)]
        self._is_filled_whole = not others and into.mutation is not Mutation.IGNORE
        self.may_clash = unique_indexes > bool(into.schema.key)
        # ON DUPLICATE KEY would change whichever row clashes first, and needs a row that could be inserted.
        self._updates_by_insert = unique_indexes == 1 and all(
            c.nullable or c.has_default for c in others.values()
        )
        self.required = [name for name in into.schema.names if not native[name].nullable]
        self.may_alter_keys = any(native[name].type not in _STORED_AS_GIVEN for name in into.schema.key)

    def column_sql(self, name: str) -> str:
        return quoted(name)

    def readable_sql(self, name: str) -> str:
        """The server prints a FLOAT with six digits, and a BIT as bytes."""
        forms = {"float": "{} + 0e0", "bit": "CAST({} + 0 AS UNSIGNED)"}
        return forms.get(self._native[name].type, "{}").format(quoted(name))

    def identical_sql(self, name: str, value: str) -> str:
        column = self.schema.find(name)
        if column and column.type.kind is Kind.JSON:
            return f"{quoted(name)} <=> CAST({value} AS JSON)"
        if column and column.type.kind in TEXTS:
            value = f"RTRIM({value})" if self._native[name].type == "char" else value
            return f"CAST(CONVERT({quoted(name)} USING utf8mb4) AS BINARY) <=> CAST({value} AS BINARY)"
        return super().identical_sql(name, value)

    def read_back(self, rows: pa.Table) -> pa.Table:
        for index, name in enumerate(rows.column_names):
            if self._native[name].type == "char":
                rows = rows.set_column(index, name, pc.ascii_rtrim(rows.column(index), " "))
        return rows

    def has(self, rows: pa.Table) -> pa.BooleanArray:
        """Whether each row's key is there, exactly. Those that are stay so until the commit."""
        keys = rows.select(self.schema.key)
        found = set(tuples(self.fetch(keys, self.schema.key, ending="FOR UPDATE")))
        return pa.array([key in found for key in tuples(keys)], pa.bool_())

    def probe(self, rows: pa.Table) -> None:
        """As `SinkSession.probe`, before writing these rows. The table's first row stands for a lock on all."""
        locking, key = "FOR UPDATE /*!80001 NOWAIT */", self.schema.key
        if self.session.probe(self.sql, locking) and key:
            self.fetch(rows.select(key), key, ending=locking)

    def upsert(self, rows: pa.Table) -> pa.Table:
        """Returns the rows that it left out, because another row has their value of a unique index."""
        self._check_not_null(rows)
        refused = rows.slice(0, 0)
        if self.schema.key:
            present = self.has(rows)
            if self._mutation is not Mutation.IGNORE:
                refused = self._update(rows.filter(present))
            rows = rows.filter(pc.invert(present))
        if self.may_clash and rows.num_rows:
            self.session.execute("SAVEPOINT inserting")
            try:
                self._insert_exactly(rows)
            except RefusedError as error:
                if error.code != DUPLICATE:
                    raise
                self.session.execute("ROLLBACK TO inserting")
                return pa.concat_tables([refused, rows])
        else:
            self._insert_exactly(rows)
        return refused

    def moves(self, keys: pa.Table, rows: pa.Table) -> dict[Literals, Literals]:
        """Of these keys, those whose rows are among `rows` under another key, with it. A unique value tells."""
        key = self.schema.key
        names = [name for name in rows.column_names if name not in (*key, *self.schema.volatile)]
        for name in self._unique:
            rows = rows.filter(pc.is_valid(rows.column(name)))
        if not (self._unique and names and rows.num_rows):
            return {}
        try:
            old = self.fetch(keys, [*key, *names])
        except pa.ArrowException:  # The table holds a value that the sync did not write.
            return {}
        news = dict(zip(literals(rows.select(names)), literals(rows.select(key)), strict=True))
        olds = zip(literals(old.select(key)), literals(old.select(names)), strict=True)
        return {was: now for was, values in olds if (now := news.get(values, was)) != was}

    def change_keys(self, gone: pa.Table, staying: pa.Table) -> None:
        """Updates the keys that the source has changed. A delete would set off foreign keys that we cannot see."""
        key = self.schema.key
        if not self._is_filled_whole or self.may_alter_keys:
            return
        moves = self.moves(pa.concat_tables([gone, staying.select(key)]), staying)
        chains: list[tuple[Literals, Literals]] = []
        for old in literals(gone):
            chain = []
            while old in moves:
                chain.append((old, old := moves.pop(old)))
            chains += reversed(chain)  # Each row makes way for the one before it.
        for old, new in self._singly("UPDATE", chains):
            changes = ", ".join(f"{quoted(name)} = {value}" for name, value in zip(key, new, strict=True))
            try:
                self.session.execute(f"UPDATE {self.sql} SET {changes} WHERE {self.equal_sql(key, old)}")
            except RefusedError as error:
                if error.code not in (DUPLICATE, *REFERRED_TO):
                    raise

    def lift(self, rows: pa.Table, prefix: str) -> list[dict[str, str]]:
        """Deletes the rows with these keys. For each, it returns variables that hold its other columns."""
        key, lifted = self.schema.key, []
        others = [
            n
            for n, c in self._native.items()
            if not (c.generated or n in (*rows.column_names, *self._cleared))
        ]
        if not key:
            return [{}] * rows.num_rows
        present = self.has(rows)
        for number, (row, is_there) in enumerate(
            zip(literals(rows.select(key)), present.to_pylist(), strict=True)
        ):
            variables = {name: f"@{prefix}_{number}_{n}" for n, name in enumerate(others) if is_there}
            if variables:
                self.session.execute(
                    f"""SELECT {self.columns_sql(others)} INTO {", ".join(variables.values())}
                        FROM {self.sql} WHERE {self.equal_sql(key, row)}"""
                )
            lifted.append(variables)
        with without_foreign_keys(self.session):
            self.delete(rows.select(key).filter(present))
        return lifted

    def put_back(self, rows: pa.Table, lifted: list[dict[str, str]]) -> None:
        """Inserts the rows, with what `lift` has kept of them."""
        self._insert_exactly(rows.filter(pa.array([not kept for kept in lifted], pa.bool_())))
        for row, kept in self._singly("INSERT", list(zip(literals(rows), lifted, strict=True))):
            if kept:
                names, values = [*rows.column_names, *kept], ", ".join([*row, *kept.values()])
                self.session.execute(f"INSERT INTO {self.sql} ({self.columns_sql(names)}) VALUES ({values})")
                self.session.execute(f"SET {', '.join(f'{variable} = NULL' for variable in kept.values())}")

    def _portions(self, verb: str, count: int, *, singly: bool) -> Iterable[range]:
        return portions(self.session, (self.sql, verb), count, singly=singly)

    def _insert_exactly(self, rows: pa.Table) -> None:
        self.insert(rows)
        if self.may_alter_keys and (lost := rows.filter(pc.invert(self.has(rows)))).num_rows:
            raise TableError(
                f"{self._name} would not store the key {key_text(lost, self.schema.key, 0)} as it is.",
                "Give the key's columns types that keep every value, such as VARCHAR for CHAR.",
            )

    def can_take(self, staged: Stage) -> bool:
        """Whether the server can copy the rows by itself. Otherwise they have to be checked here."""
        nulls = " OR ".join(f"{staged.column_sql(name)} IS NULL" for name in self.required) or "FALSE"
        return not (
            self.may_alter_keys
            or (self.schema.key and not self.is_empty())
            or self.session.rows(f"SELECT 1 FROM {staged.sql} WHERE {nulls} LIMIT 1")
        )

    def take(self, staged: Stage) -> None:
        names, session = self.schema.names, self.session
        values = ", ".join(
            f"CONVERT({staged.column_sql(c.name)} USING utf8mb4)"
            if c.type.kind in TEXTS
            else staged.column_sql(c.name)
            for c in self.schema.columns
        )
        session.execute(
            f"INSERT INTO {self.sql} ({self.columns_sql(names)}) SELECT {values} FROM {staged.sql}"
        )

    def _check_not_null(self, rows: pa.Table) -> None:
        """For NULL, the server would make up the value of a TIMESTAMP or an AUTO_INCREMENT column."""
        for name in self.required:
            if rows.column(name).null_count:
                row = key_text(rows.filter(pc.is_null(rows.column(name))), self.schema.key, 0)
                raise TableError(
                    f"The row with {row} has NULL in {name}, which is NOT NULL in {self._name}.",
                    "Allow NULL there, or use COALESCE.",
                )

    def _update(self, rows: pa.Table) -> pa.Table:
        """Returns the rows that a unique index has refused."""
        key = self.schema.key
        names = [name for name in rows.column_names if name not in key]
        if not names and not self._cleared:
            return rows.slice(0, 0)
        if self._updates_by_insert:
            assignments = (f"{name} = VALUES({name})" for name in map(quoted, [*names, *self._cleared]))
            self.insert(rows, f"ON DUPLICATE KEY UPDATE {', '.join(assignments)}")
            return rows.slice(0, 0)
        refused = []
        for number, row in self._singly("UPDATE", list(enumerate(literals(rows.select([*key, *names]))))):
            values = [*row[len(key) :], *["DEFAULT"] * len(self._cleared)]
            pairs = zip([*names, *self._cleared], values, strict=True)
            changes = ", ".join(f"{quoted(name)} = {value}" for name, value in pairs)
            try:
                self.session.execute(
                    f"UPDATE {self.sql} SET {changes} WHERE {self.equal_sql(key, row[: len(key)])}"
                )
            except RefusedError as error:
                if error.code != DUPLICATE:
                    raise
                refused.append(number)
        return rows.take(pa.array(refused, pa.int64()))
