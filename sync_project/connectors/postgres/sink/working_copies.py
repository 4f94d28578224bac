"""Lets a user's unique indexes and foreign keys see only the outcome of a transaction.

A batch has one change for each key, table by table, so the states in between are not the source's. A table with
such constraints is therefore changed in a working copy. Before the commit, one statement writes the copies of all
linked tables, and PostgreSQL checks foreign keys and runs their actions only at the end of a statement.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from psycopg import Error, errors

from sync_project.connectors.postgres.client import RefusedError, Session
from sync_project.connectors.postgres.names import columns_sql, quoted, redirected, table_sql
from sync_project.connectors.postgres.sink.foreign_keys import (
    CASCADE,
    NO_ACTION,
    RESTRICT,
    SET_DEFAULT,
    SET_NULL,
    Constraints,
    ForeignKey,
)
from sync_project.connectors.postgres.sink.loading import Scratch
from sync_project.connectors.postgres.sink.session import of_sink
from sync_project.connectors.postgres.sink.working_copy import WorkingCopy
from sync_project.model.destination import Destination
from sync_project.model.errors import BusyError, RejectedWriteError, TableError, violated_constraint
from sync_project.model.schema import TableName

_CLASHES = (errors.UniqueViolation, errors.ExclusionViolation)
_NO_VALUE = {SET_NULL: "NULL", SET_DEFAULT: "DEFAULT"}


class WorkingCopies:
    """Serves one transaction."""

    def __init__(self, session: Session, scratch: Scratch) -> None:
        self._session, self._scratch = session, scratch
        self.constraints = Constraints(session)
        self._copies: dict[str, WorkingCopy] = {}
        self._made = 0
        self._set_aside: list[tuple[Destination, list[str]]] = []

    def of(self, into: Destination) -> WorkingCopy | None:
        """None if the table is to be written directly."""
        table = table_sql(into.table)
        if into.staged or not self.constraints.depend_on_order(into):
            return None
        if table not in self._copies:
            self._made += 1
            self._copies[table] = WorkingCopy(self._session, into, self._made)
        self._copies[table].serve(into)
        return self._copies[table]

    def of_whole(self, into: Destination, scope: str, parameters: Sequence[object]) -> WorkingCopy | None:
        """With all rows in the scope. Filling an empty table that is linked to none needs no copy."""
        table = table_sql(into.table)
        is_bound = table in self._copies or self.constraints.is_linked(table)
        if not (is_bound or self._session.value(f"SELECT EXISTS (SELECT FROM {table})")):
            return None
        if copy := self.of(into):
            copy.take(scope, parameters)
        return copy

    def view(self, table: TableName) -> TableName:
        """Where to read the table as this transaction has left it."""
        copy = self._copies.get(table_sql(table))
        return TableName(*copy.current.split(".")) if copy else table

    def readable(self, into: Destination) -> Destination:
        copy = None if into.staged else self._copies.get(table_sql(into.table))
        return redirected(into, copy.current) if copy else into

    def set_keys_aside(self, into: Destination, retyped: Collection[str]) -> None:
        """Until `write_all`, since the two ends of a foreign key may fit each other only when both are retyped."""
        for key in self.constraints.take_out(table_sql(into.table), retyped) if retyped else ():
            of_sink(self._session).wait_until_unused(into.table)
            self._set_aside.append((into, key.drop(self._session)))

    def write_all(self) -> None:
        while self._copies:
            self._write_linked(next(iter(self._copies)))
        for into, remaking in self._set_aside:
            try:
                with self._session.about(into.table):
                    self._session.execute_all(["SET CONSTRAINTS ALL IMMEDIATE", *remaking])
            except TableError as fault:
                raise RejectedWriteError([into.task], fault) from fault

    def write(self, table: TableName) -> None:
        """Before a statement that has to run on the table itself."""
        if table_sql(table) in self._copies:
            self._write_linked(table_sql(table))

    def _write_linked(self, table: str) -> None:
        linked, keys = {table}, self.constraints.foreign_keys
        while (
            more := {
                name for key in keys if linked & {key.parent, key.child} for name in (key.parent, key.child)
            }
            - linked
        ):
            linked |= more
        copies = {name: copy for name, copy in self._copies.items() if name in linked}
        with self._blaming(copies), of_sink(self._session).waiting_briefly():
            self._session.execute("SET LOCAL enable_hashjoin = on; SET CONSTRAINTS ALL IMMEDIATE")
            for copy in copies.values():
                copy.compute({n for key in keys if key.parent == copy.table for n in key.parent_columns})
                copy.analyze()
                copy.pair_by_key()
            self._write_resolving_clashes(copies)
            self._session.execute("SET LOCAL enable_hashjoin = off")
        for name, copy in copies.items():
            self._scratch.forget(copy.rows)
            self._copies.pop(name).drop()

    def _write_resolving_clashes(self, copies: dict[str, WorkingCopy]) -> None:
        """A unique index is checked row by row. If it refuses, the rows that change in it make way first.

        They are deleted and inserted anew. Where that would set off an action, spare values are tried before.
        """
        reinserted: dict[str, set[str]] = {name: set() for name in copies}
        vacated: dict[str, set[str]] = {}
        while True:
            culprit = None
            try:
                with self._session.transaction():
                    for culprit in [name for name in vacated if not reinserted[name]]:
                        copies[culprit].vacate(vacated[culprit])
                    culprit = None
                    self._write(copies, reinserted)
                return
            except RefusedError as error:
                named = self._named_by(error, copies) if isinstance(error.__cause__, _CLASHES) else []
                clashing = [culprit] if culprit else [name for name in named if not reinserted[name]]
                if not clashing:
                    raise
            for name in clashing:
                if name not in vacated and (columns := self._vacatable_columns(copies[name])):
                    vacated[name] = columns
                else:
                    reinserted[name] = self.constraints.unique_columns(name)

    def _vacatable_columns(self, copy: WorkingCopy) -> set[str]:
        keys = [key for key in self.constraints.foreign_keys if key.parent == copy.table]
        if all(key.on_delete == NO_ACTION for key in keys):
            return set()
        referenced = {name for key in keys for name in key.parent_columns}
        return self.constraints.unique_columns(copy.table) - referenced

    def _write(self, copies: dict[str, WorkingCopy], reinserted: dict[str, set[str]]) -> None:
        keys = [key for key in self.constraints.foreign_keys if key.parent in copies]
        in_the_way = [key for key in keys if self._would_misfire(key, reinserted[key.parent])]
        remaking = [statement for key in in_the_way for statement in key.drop(self._session)]
        for key in in_the_way:
            if not self.constraints.reaches_synced_rows(key.child):
                self._run_actions(key)
        parts = [part for name, copy in copies.items() for part in copy.statements(reinserted[name])]
        self._session.execute_all([f"WITH {', '.join(parts)} SELECT", *remaking])

    def _would_misfire(self, key: ForeignKey, reinserted_for: set[str]) -> bool:
        """Whether its action would hit rows that are right as they are. Raises if it would hit synced orphans."""
        parent, columns = self._copies[key.parent], columns_sql(key.parent_columns, "t")
        is_synced, leaving = self.constraints.reaches_synced_rows(key.child), []
        if key.on_delete != NO_ACTION and reinserted_for:
            leaving.append(f"SELECT {columns} FROM {parent.changed_sql(reinserted_for)}")
        if key.on_delete != NO_ACTION and is_synced:
            leaving.append(f"SELECT {columns} FROM ({parent.deleted_sql()}) AS t")
        elif key.on_delete != NO_ACTION and not parent.is_paired_by(key.parent_columns):
            leaving.append(
                f"SELECT {columns} FROM ({parent.deleted_sql()}) AS t WHERE {parent.keeps_sql(key.parent_columns)}"
            )
        if key.on_update != NO_ACTION and (is_synced or reinserted_for):
            leaving.append(f"SELECT {columns} FROM {parent.changed_sql(key.parent_columns)}")
        elif key.on_update != NO_ACTION and not parent.is_paired_by(key.parent_columns):
            stays = parent.keeps_sql if key.on_update == RESTRICT else parent.moves_sql
            leaving.append(
                f"SELECT {columns} FROM {parent.changed_sql(key.parent_columns)} WHERE {stays(key.parent_columns)}"
            )
        if not leaving:
            return False
        child = self._copies[key.child].current if key.child in self._copies else key.child
        has_orphans = self._session.value(
            f"""SELECT bool_or(stays.* IS NULL) FROM ({" UNION ".join(leaving)}) AS old
                JOIN {child} child ON {key.refers_sql("old")}
                LEFT JOIN (SELECT {columns} FROM {parent.current} t) AS stays ON {key.refers_sql("stays")}"""
        )
        if has_orphans and is_synced:
            cause = (
                f"The source has deleted or changed a row of {parent.into.table} that rows of {key.child} "
                f"still refer to, and the target's foreign key {key.name} does not allow that."
            )
            raise RejectedWriteError(self._tasks([key.parent, key.child]), violated_constraint(cause))
        return has_orphans is not None

    def _run_actions(self, key: ForeignKey) -> None:
        """Does to a user's own table what the foreign key would have done, had it not been dropped.

        A value that another row has taken over is not deleted: that is how a changed primary key arrives.
        """
        parent, children = self._copies[key.parent], [*map(quoted, key.child_columns)]
        gone = f"SELECT * FROM ({parent.deleted_sql()}) AS t WHERE NOT {parent.keeps_sql(key.parent_columns)}"
        causes = (
            (key.on_delete, f"({gone}) AS t", True),
            (
                key.on_update,
                f"{parent.changed_sql(key.parent_columns)} AND NOT {parent.moves_sql(key.parent_columns)}",
                False,
            ),
        )
        for action, rows, is_deletion in causes:
            where = f"{rows} WHERE {key.refers_sql('t')}"
            if action == CASCADE and is_deletion:
                self._session.execute(f"DELETE FROM {key.child} child USING {where}")
            elif action == CASCADE or action in _NO_VALUE:
                values = ", ".join(_NO_VALUE.get(action, f"w.{quoted(name)}") for name in key.parent_columns)
                self._session.execute(
                    f"UPDATE {key.child} child SET ({', '.join(children)}) = ROW({values}) FROM {where}"
                )

    @contextmanager
    def _blaming(self, copies: dict[str, WorkingCopy]) -> Iterator[None]:
        try:
            yield
        except BusyError as error:
            error.task = next(iter(copies.values())).into.task
            raise
        except RefusedError as error:
            names = self._named_by(error, copies)
            table = copies[names[0]].into.table
            try:
                if isinstance(error.__cause__, (*_CLASHES, errors.ForeignKeyViolation)):
                    raise violated_constraint(f"The source's rows do not fit {table}: {error.detail}")
                with self._session.about(table):
                    raise
            except TableError as fault:
                raise RejectedWriteError(self._tasks(names), fault) from error

    def _named_by(self, error: RefusedError, copies: dict[str, WorkingCopy]) -> list[str]:
        """The tables that the error is about, or else all."""
        assert isinstance(error.__cause__, Error)
        diag = error.__cause__.diag
        names = {table_sql(TableName(diag.schema_name or "?", diag.table_name or "?"))}
        keys = self.constraints.foreign_keys
        names |= {key.parent for key in keys if key.child in names and key.name == diag.constraint_name}
        return [name for name in copies if name in names] or list(copies)

    def _tasks(self, tables: Sequence[str]) -> set[str]:
        return {task for name in tables if name in self._copies for task in self._copies[name].tasks}
