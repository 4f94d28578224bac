"""The table `_sync_state`. All that syncs remember is in this one table, so that one load can commit it."""

from collections import defaultdict
from collections.abc import Mapping

import pyarrow as pa

from sync_project.connectors.mysql.client import RefusedError, quoted
from sync_project.connectors.starrocks.client import Session
from sync_project.connectors.starrocks.names import STATE_TABLE, literal
from sync_project.connectors.starrocks.sink.encoding import TEXT
from sync_project.connectors.starrocks.sink.loading import OPERATION, Load
from sync_project.connectors.starrocks.tables import create, table_names
from sync_project.connectors.starrocks.types import LONGEST_TEXT
from sync_project.interfaces.records import FORMAT_VERSION
from sync_project.model.errors import SyncError, TargetUnavailableError

Changes = Mapping[tuple[str, str], str | None]
"""The new body of each record, by kind and id. None deletes it."""

FORMAT: Changes = {("format", "version"): str(FORMAT_VERSION)}
_ORIGINALS_AT_ONCE = 50_000


class Records:
    def __init__(self, session: Session, database: str) -> None:
        self._session, self._database = session, database
        self._sql = f"{quoted(database)}.{quoted(STATE_TABLE)}"
        self._installed = False

    def install(self) -> None:
        if not self._is_installed():
            statement = f"""CREATE TABLE IF NOT EXISTS {self._sql} (
                `kind` VARCHAR(16) NOT NULL, `id` VARCHAR(100) NOT NULL, `body` VARCHAR({LONGEST_TEXT}) NULL)
                ENGINE=OLAP PRIMARY KEY (`kind`, `id`) DISTRIBUTED BY HASH (`id`) BUCKETS 1"""
            create(
                self._session.rows, lambda extra: f"{statement} PROPERTIES ({extra})" if extra else statement
            )
            self._installed = True  # a user who may not read it cannot see it either

    def read(self, *kinds: str, prefix: str = "") -> dict[str, dict[str, str]]:
        """Returns a consistent view of the records, by kind and id."""
        found: dict[str, dict[str, str]] = defaultdict(dict)
        if self._is_installed():
            where = f"`kind` IN ({', '.join(map(literal, kinds))}) AND `id` LIKE {literal(prefix + '%')}"
            for kind, id, body in self._select("`kind`, `id`, `body`", where):
                if id.startswith(prefix):
                    found[kind][id] = body
        return found

    def count_originals(self, snapshot_id: str) -> int:
        return int(self._select("count(*)", _originals_sql(snapshot_id))[0][0]) if self._is_installed() else 0

    def some_originals(self, snapshot_id: str) -> list[tuple[str, str]]:
        """Their kinds and ids. They may be too many to hold at once."""
        where = f"{_originals_sql(snapshot_id)} LIMIT {_ORIGINALS_AT_ONCE}"
        return [("original", id) for (id,) in self._select("`id`", where)] if self._is_installed() else []

    def _select(self, columns: str, where: str) -> list[tuple[str, ...]]:
        """These queries are always valid, so a refusal is an outage, however the version words it."""
        try:
            return self._session.rows(f"SELECT {columns} FROM {self._sql} WHERE {where}")
        except RefusedError as error:
            raise TargetUnavailableError(
                f"Catalog {self._session.address.catalog} cannot read {STATE_TABLE}: {error.detail}"
            ) from None

    def _is_installed(self) -> bool:
        if not self._installed and STATE_TABLE in table_names(self._session, self._database):
            version = next((body for (body,) in self._select("`body`", "`kind` = 'format'")), None)
            if version not in (None, str(FORMAT_VERSION)):
                raise SyncError(
                    f"The state in {self._database}.{STATE_TABLE} has format {version}, "
                    f"and this version of sync-project reads format {FORMAT_VERSION}.",
                    "Use the version that wrote it, or a newer one.",
                )
            self._installed = True
        return self._installed


def _originals_sql(snapshot_id: str) -> str:
    """Their ids begin with the copy's and a space, after which `!` comes."""
    return (
        f"`kind` = 'original' AND `id` > {literal(snapshot_id + ' ')} AND `id` < {literal(snapshot_id + '!')}"
    )


def as_load(changes: Changes) -> Load:
    columns = {
        "kind": [kind for kind, _ in changes],
        "id": [id for _, id in changes],
        "body": list(changes.values()),
        OPERATION: ["1" if body is None else "0" for body in changes.values()],
    }
    return Load(STATE_TABLE, pa.table({name: pa.array(values, TEXT) for name, values in columns.items()}))
