"""Units, checkpoints and requests in the `_sync_` tables of the target's database."""

import secrets
from collections.abc import Collection, Mapping, Sequence

from sync_project.connectors.mysql.sink.session import TargetSession
from sync_project.connectors.mysql.sink.state_tables import is_installed
from sync_project.connectors.stored_state import COUNTERS, TABLE, UNIT, stored_state, unit_json
from sync_project.model.schema import TableName
from sync_project.model.state import HISTORY_DAYS, Counters, StoredState, TableState, UnitState


class MySqlState:
    def __init__(self, session: TargetSession) -> None:
        self._session = session

    def known_units(self) -> dict[str, TableName]:
        if not is_installed(self._session):
            return {}
        query = "SELECT id, source_database, source_table FROM _sync_units"
        return {unit: TableName(*name) for unit, *name in self._session.rows(query)}

    def homes(self) -> dict[str, TableName]:
        if not is_installed(self._session):
            return {}
        units = (UNIT.validate_json(text) for (text,) in self._session.rows("SELECT state FROM _sync_units"))
        return {unit.id: unit.target_table for unit in units}

    def load(self, tables: Collection[TableName]) -> StoredState:
        rows, names = self._session.rows, [[table.name for table in tables]]
        if not tables or not is_installed(self._session):
            return StoredState()
        return stored_state(
            rows("SELECT state FROM _sync_tables WHERE state IS NOT NULL AND table_name IN %s", names),
            rows(
                """SELECT state, counters, checkpoint, position FROM _sync_units
                   LEFT JOIN _sync_checkpoints c ON c.id = checkpoint WHERE table_name IN %s""",
                names,
            ),
        )

    def positions(self, checkpoints: Collection[str]) -> dict[str, str]:
        query = "SELECT id, position FROM _sync_checkpoints WHERE id IN %s"
        return dict(self._session.rows(query, [list(checkpoints)])) if checkpoints else {}

    def save_tables(self, tables: Sequence[TableState]) -> None:
        self._session.execute_many(
            "UPDATE _sync_tables SET state = %s WHERE table_name = %s",
            [(TABLE.dump_json(table).decode(), table.name.name) for table in tables],
        )

    def save_units(self, units: Sequence[UnitState]) -> None:
        rows = [
            (
                unit.id,
                unit.target_table.name,
                unit.table.namespace,
                unit.table.name,
                unit.phase.value,
                unit.note,
                unit.checkpoint,
                COUNTERS.dump_json(unit.counters).decode(),
                unit_json(unit),
            )
            for unit in units
        ]
        self._session.execute_many(
            """INSERT INTO _sync_units VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s)
               ON DUPLICATE KEY UPDATE phase = VALUES(phase), note = VALUES(note),
                   checkpoint = VALUES(checkpoint), counters = VALUES(counters), state = VALUES(state)""",
            rows,
        )

    def save_counters(self, counters: Mapping[str, Counters]) -> None:
        self._session.execute_many(
            "UPDATE _sync_units SET counters = %s WHERE id = %s",
            [(COUNTERS.dump_json(value).decode(), unit) for unit, value in counters.items()],
        )

    def set_doubt(self, ids: Collection[str], in_doubt: bool) -> None:
        raise AssertionError("An InnoDB transaction leaves nothing in doubt.")

    def delete_units(self, ids: Collection[str]) -> None:
        self._session.execute_many("DELETE FROM _sync_units WHERE id = %s", [(unit,) for unit in ids])

    def save_checkpoints(self, positions: Mapping[str, str]) -> None:
        self._session.execute_many(
            "INSERT INTO _sync_checkpoints VALUES (%s, %s) ON DUPLICATE KEY UPDATE position = VALUES(position)",
            list(positions.items()),
        )

    def move_units(self, ids: Collection[str], checkpoint: str) -> None:
        session = self._session
        if ids:
            session.execute("UPDATE _sync_units SET checkpoint = %s WHERE id IN %s", [checkpoint, list(ids)])
        self._forget_unused()

    def _forget_unused(self) -> None:
        """A DELETE with this condition would wait for other workers' rows."""
        session = self._session
        unused = session.rows(
            """SELECT id FROM _sync_checkpoints
               WHERE id NOT IN (SELECT checkpoint FROM _sync_units WHERE checkpoint IS NOT NULL)"""
        )
        session.execute_many("DELETE FROM _sync_checkpoints WHERE id = %s", unused)

    def record(self, unit: UnitState, event: str) -> None:
        self._session.execute(
            "INSERT INTO _sync_history (table_name, unit, event) VALUES (%s, %s, %s)",
            [unit.target_table.name, unit.id, event],
        )

    def prune(self, checkpoints: Collection[str]) -> None:
        """A DELETE that finds nothing would still wait for other workers' rows."""
        old = "SELECT MAX(id) FROM _sync_history WHERE at < NOW() - INTERVAL %s DAY"
        if last := self._session.value(old, [HISTORY_DAYS]):
            self._session.execute("DELETE FROM _sync_history WHERE id <= %s", [last])
        self._forget_unused()

    def forget_tables(self, tables: Collection[TableName], units: Collection[UnitState]) -> None:
        session = self._session
        generations = [(unit.generation,) for unit in units]
        session.execute_many("DELETE FROM _sync_altered_values WHERE generation = %s", generations)
        session.execute_many("DELETE FROM _sync_chunks WHERE stage = %s", generations)
        for kind in ("history", "tables", "units"):
            session.execute_many(
                f"DELETE FROM _sync_{kind} WHERE table_name = %s", [(t.name,) for t in tables]
            )
        self._forget_unused()


class MySqlRequests:
    def __init__(self, session: TargetSession) -> None:
        self._session = session

    def submit(self, lease: str, body: str) -> int:
        self._session.execute("DELETE FROM _sync_requests WHERE asked_at < NOW() - INTERVAL 7 DAY")
        request = secrets.randbits(63)
        statement = "INSERT INTO _sync_requests (id, lease, body) VALUES (%s, %s, %s)"
        self._session.execute(statement, [request, lease, body])
        return request

    def pending(self, lease: str) -> dict[int, str]:
        query = "SELECT id, body FROM _sync_requests WHERE lease = %s AND error IS NULL"
        return dict(self._session.rows(query, [lease]))

    def answer(self, request: int, error: str) -> None:
        self._session.execute("UPDATE _sync_requests SET error = %s WHERE id = %s", [error, request])

    def outcome(self, request: int) -> str | None:
        error: str | None = self._session.value("SELECT error FROM _sync_requests WHERE id = %s", [request])
        return error

    def withdraw(self, request: int) -> None:
        self._session.execute("DELETE FROM _sync_requests WHERE id = %s", [request])
