"""The tables that hold the state, and their format version."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sync_project.connectors.common.sql_records import SqlRecords
from sync_project.connectors.mysql.client import RefusedError
from sync_project.connectors.mysql.options import OWN_PREFIX
from sync_project.connectors.mysql.sink.session import SinkSession, grant_remedy
from sync_project.interfaces.records import FORMAT_VERSION, RecordKind
from sync_project.model.errors import SyncError

STORAGE = "ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
_NO_TABLE = 1146
_TABLES = {
    "leases": "id VARCHAR(100) PRIMARY KEY, token CHAR(16) NOT NULL, holder TEXT NOT NULL",
    "requests": """id BIGINT PRIMARY KEY, lease VARCHAR(100) NOT NULL, body LONGTEXT NOT NULL, error LONGTEXT,
        asked_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP""",
    "tables": "table_name VARCHAR(190) PRIMARY KEY, lease VARCHAR(100) NOT NULL, state LONGTEXT",
    "checkpoints": "id VARCHAR(100) PRIMARY KEY, position LONGTEXT NOT NULL",
    "units": """id VARCHAR(100) PRIMARY KEY, table_name VARCHAR(190) NOT NULL, source_database TEXT NOT NULL,
        source_table TEXT NOT NULL, phase TEXT NOT NULL, note LONGTEXT NOT NULL, checkpoint VARCHAR(100),
        counters TEXT NOT NULL, state LONGTEXT NOT NULL""",
    "chunks": """stage VARCHAR(100), number BIGINT, lower_bound LONGTEXT, upper_bound LONGTEXT,
        row_count BIGINT NOT NULL, zero_dates BIGINT NOT NULL, PRIMARY KEY (stage, number)""",
    "altered_values": """id BIGINT AUTO_INCREMENT PRIMARY KEY, table_name TEXT NOT NULL, row_key LONGTEXT,
        column_name TEXT NOT NULL, original LONGTEXT NOT NULL, generation VARCHAR(100) NOT NULL,
        KEY (generation, row_key(90))""",
    "history": """id BIGINT AUTO_INCREMENT PRIMARY KEY, at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
        table_name TEXT NOT NULL, unit TEXT NOT NULL, event LONGTEXT NOT NULL""",
    "format": "version INT PRIMARY KEY",
}


def is_installed(session: SinkSession) -> bool:
    try:
        version = session.value("SELECT MAX(version) FROM _sync_format")
    except RefusedError as error:
        if error.code == _NO_TABLE:
            return False
        raise SyncError(error.cause, grant_remedy(session.database)) from None
    if version not in (None, FORMAT_VERSION):
        raise SyncError(
            f"The state in database {session.database} of catalog {session.address.catalog} has format "
            f"{version}, and this release reads format {FORMAT_VERSION}.",
            "Upgrade sync-project.",
        )
    return version is not None


def install(session: SinkSession) -> None:
    """The version comes last, so that this can be repeated if it breaks off."""
    if is_installed(session):
        return
    try:
        for name, columns in _TABLES.items():
            session.execute(f"CREATE TABLE IF NOT EXISTS _sync_{name} ({columns}) {STORAGE}")
        session.execute("INSERT IGNORE INTO _sync_format VALUES (%s)", [FORMAT_VERSION])
    except RefusedError as error:
        raise SyncError(
            f"Cannot create the _sync_ tables in catalog {session.address.catalog}: {error.detail}",
            grant_remedy(session.database),
        ) from None


def lock_leases(session: SinkSession) -> None:
    """Until its transaction ends, no other worker changes who holds a lease or a table."""
    session.execute("SELECT version FROM _sync_format FOR UPDATE")


class MySqlRecords(SqlRecords):
    """A MySQL database has no schemas, so its records leave `table_schema` out."""

    table_prefix = OWN_PREFIX

    def __init__(self, session: SinkSession) -> None:
        self._session = session

    def is_installed(self) -> bool:
        return is_installed(self._session)

    def run(self, statement: str, values: Sequence[object]) -> Sequence[Any]:
        run = self._session.read_state if statement.startswith("SELECT") else self._session.rows
        return run(statement.replace("?", "%s"), values)

    def upsert_sql(self, key: Sequence[str], fields: Sequence[str]) -> str:
        return f"ON DUPLICATE KEY UPDATE {', '.join(f'{name} = VALUES({name})' for name in fields)}"

    def read(self, kind: RecordKind, fields: Sequence[str], **where: Collection[object]) -> list[Any]:
        return super().read(
            kind, ["DATABASE()" if name == "table_schema" else name for name in fields], **where
        )

    def write(self, kind: RecordKind, records: Sequence[Mapping[str, object]]) -> None:
        kind = replace(kind, key=_stored(kind.key), fields=_stored(kind.fields))
        super().write(kind, [{name: record[name] for name in _stored(record)} for record in records])

    def delete(self, kind: RecordKind, days_old: int = 0, **where: Collection[object]) -> None:
        super().delete(kind, days_old, **{name: where[name] for name in _stored(where)})


def _stored(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name != "table_schema")
