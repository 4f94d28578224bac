"""Units, checkpoints and requests in the tables of `_sync`."""

import secrets
from collections.abc import Collection, Mapping, Sequence

from sync_project.connectors.postgres.session import Session
from sync_project.connectors.postgres.state_schema import is_installed
from sync_project.connectors.stored_state import COUNTERS, TABLE, stored_state, unit_json
from sync_project.model.schema import TableName
from sync_project.model.state import HISTORY_DAYS, Counters, StoredState, TableState, UnitState

AMONG_TABLES = "(table_schema, table_name) IN (SELECT * FROM unnest($1::text[], $2::text[]))"


def name_arrays(tables: Collection[TableName]) -> list[object]:
    return [[table.namespace for table in tables], [table.name for table in tables]]


def _columns(rows: Sequence[Sequence[object]]) -> list[object]:
    return [list(column) for column in zip(*rows, strict=True)]


class PostgresState:
    def __init__(self, session: Session) -> None:
        self._session = session

    def known_units(self) -> dict[str, TableName]:
        if not is_installed(self._session):
            return {}
        query = "SELECT id, source_database, source_table FROM _sync.units"
        return {unit: TableName(*name) for unit, *name in self._session.rows(query)}

    def homes(self) -> dict[str, TableName]:
        if not is_installed(self._session):
            return {}
        query = "SELECT id, table_schema, table_name FROM _sync.units"
        return {unit: TableName(*name) for unit, *name in self._session.rows(query)}

    def load(self, tables: Collection[TableName]) -> StoredState:
        rows, names = self._session.rows, name_arrays(tables)
        if not is_installed(self._session):
            return StoredState()
        return stored_state(
            rows(f"SELECT state FROM _sync.tables WHERE state IS NOT NULL AND {AMONG_TABLES}", names),
            rows(
                f"""SELECT state, counters, checkpoint, position FROM _sync.units
                    LEFT JOIN _sync.checkpoints ON checkpoints.id = checkpoint WHERE {AMONG_TABLES}""",
                names,
            ),
        )

    def positions(self, checkpoints: Collection[str]) -> dict[str, str]:
        query = "SELECT id, position FROM _sync.checkpoints WHERE id = ANY($1)"
        return dict(self._session.rows(query, [list(checkpoints)]))

    def save_tables(self, tables: Sequence[TableState]) -> None:
        rows = [(t.name.namespace, t.name.name, TABLE.dump_json(t).decode()) for t in tables]
        self._session.execute(
            """UPDATE _sync.tables SET state = new.state
               FROM unnest($1::text[], $2::text[], $3::text[]) AS new (namespace, name, state)
               WHERE (table_schema, table_name) = (namespace, name)""",
            _columns(rows),
        )

    def save_units(self, units: Sequence[UnitState]) -> None:
        rows = [
            (
                unit.id,
                unit.target_table.namespace,
                unit.target_table.name,
                unit.table.namespace,
                unit.table.name,
                unit.phase.value,
                unit.note.replace("\0", "\ufffd"),
                unit.checkpoint,
                COUNTERS.dump_json(unit.counters).decode(),
                unit_json(unit),
            )
            for unit in units
        ]
        arrays = ", ".join(f"${n}::text[]" for n in range(1, 11))
        self._session.execute(
            f"""INSERT INTO _sync.units SELECT * FROM unnest({arrays}) ON CONFLICT (id) DO UPDATE
                SET phase = excluded.phase, note = excluded.note, checkpoint = excluded.checkpoint,
                    counters = excluded.counters, state = excluded.state""",
            _columns(rows),
        )

    def save_counters(self, counters: Mapping[str, Counters]) -> None:
        self._session.execute(
            """UPDATE _sync.units SET counters = new.counters
               FROM unnest($1::text[], $2::text[]) AS new (id, counters) WHERE units.id = new.id""",
            [list(counters), [COUNTERS.dump_json(value).decode() for value in counters.values()]],
        )

    def set_doubt(self, ids: Collection[str], in_doubt: bool) -> None:
        raise AssertionError("A PostgreSQL transaction leaves nothing in doubt.")

    def delete_units(self, ids: Collection[str]) -> None:
        self._session.execute("DELETE FROM _sync.units WHERE id = ANY($1)", [list(ids)])

    def save_checkpoints(self, positions: Mapping[str, str]) -> None:
        self._session.execute(
            """INSERT INTO _sync.checkpoints SELECT * FROM unnest($1::text[], $2::text[])
               ON CONFLICT (id) DO UPDATE SET position = excluded.position""",
            [list(positions), list(positions.values())],
        )

    def move_units(self, ids: Collection[str], checkpoint: str) -> None:
        self._point_units(ids, checkpoint)
        self._session.execute(
            """DELETE FROM _sync.checkpoints WHERE id IN (
                   SELECT id FROM _sync.checkpoints
                   WHERE id NOT IN (SELECT checkpoint FROM _sync.units WHERE checkpoint IS NOT NULL)
                   FOR UPDATE SKIP LOCKED)"""
        )

    def record(self, unit: UnitState, event: str) -> None:
        self._session.execute(
            "INSERT INTO _sync.history (table_schema, table_name, unit, event) VALUES ($1, $2, $3, $4)",
            [unit.target_table.namespace, unit.target_table.name, unit.id, event.replace("\0", "\ufffd")],
        )

    def prune(self, checkpoints: Collection[str]) -> None:
        self._session.execute(f"DELETE FROM _sync.history WHERE at < now() - interval '{HISTORY_DAYS} days'")
        self._forget_unused(checkpoints)

    def forget_tables(self, tables: Collection[TableName], units: Collection[UnitState]) -> None:
        """In an order that can be repeated where each statement commits alone."""
        execute, generations = self._session.execute, [unit.generation for unit in units]
        execute("DELETE FROM _sync.altered_values WHERE generation = ANY($1)", [generations])
        execute("DELETE FROM _sync.chunks WHERE stage = ANY($1)", [generations])
        for table in ("history", "tables", "units"):
            execute(f"DELETE FROM _sync.{table} WHERE {AMONG_TABLES}", name_arrays(tables))
        execute("DELETE FROM _sync.doubts WHERE unit = ANY($1)", [[unit.id for unit in units]])
        self._forget_unused([unit.checkpoint for unit in units if unit.checkpoint])

    def _forget_unused(self, checkpoints: Collection[str]) -> None:
        self._session.execute(
            """DELETE FROM _sync.checkpoints WHERE id = ANY($1::text[])
               AND id NOT IN (SELECT checkpoint FROM _sync.units WHERE checkpoint IS NOT NULL)""",
            [list(checkpoints)],
        )

    def _point_units(self, ids: Collection[str], checkpoint: str) -> None:
        statement = "UPDATE _sync.units SET checkpoint = $1 WHERE id = ANY($2)"
        self._session.execute(statement, [checkpoint, list(ids)])


class PostgresRequests:
    def __init__(self, session: Session) -> None:
        self._session = session

    def submit(self, lease: str, body: str) -> int:
        self._session.execute("DELETE FROM _sync.requests WHERE asked_at < now() - interval '7 days'")
        request = secrets.randbits(63)
        self._session.execute("INSERT INTO _sync.requests VALUES ($1, $2, $3)", [request, lease, body])
        return request

    def pending(self, lease: str) -> dict[int, str]:
        query = "SELECT id, body FROM _sync.requests WHERE lease = $1 AND error IS NULL"
        return dict(self._session.rows(query, [lease]))

    def answer(self, request: int, error: str) -> None:
        self._session.execute("UPDATE _sync.requests SET error = $2 WHERE id = $1", [request, error])

    def outcome(self, request: int) -> str | None:
        error: str | None = self._session.value("SELECT error FROM _sync.requests WHERE id = $1", [request])
        return error

    def withdraw(self, request: int) -> None:
        self._session.execute("DELETE FROM _sync.requests WHERE id = $1", [request])
