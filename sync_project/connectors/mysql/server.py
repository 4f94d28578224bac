"""One MySQL or MariaDB server: what it is, and connections that are sure to reach it and no other."""

import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from sync_project.connectors.mysql import providers
from sync_project.connectors.mysql.client import Address, RefusedError, Session
from sync_project.connectors.mysql.ddl.dialect import Dialect
from sync_project.connectors.mysql.decoding.charsets import Charsets
from sync_project.model.errors import UnavailableError

_PATIENCE_SECONDS = 300
_VARIABLES = (
    "version server_id server_uuid log_bin binlog_format binlog_checksum gtid_mode lower_case_table_names "
    "log_slave_updates log_replica_updates binlog_order_commits innodb_native_foreign_keys system_time_zone "
    f"explicit_defaults_for_timestamp hostname port datadir {providers.VARIABLES}"
)
_RDS_PROCEDURE = """SELECT 1 FROM information_schema.routines
    WHERE routine_schema = 'mysql' AND routine_name = 'rds_show_configuration'"""


class Server:
    """Its own session runs short queries, from any thread."""

    def __init__(self, address: Address, same_as: "Server | None" = None) -> None:
        self.address = address
        self._session = same_as.connect(_PATIENCE_SECONDS) if same_as else Session(address, _PATIENCE_SECONDS)
        self._lock = threading.Lock()
        self.variables = _variables(self._session)
        self.mariadb = "mariadb" in self.variables["version"].lower()
        major, minor, patch = map(int, re.findall(r"\d+", self.variables["version"])[:3])
        self.version = major * 10000 + minor * 100 + patch
        self.id = self.variables.get("server_uuid") or self.variables["server_id"]
        self.charsets = Charsets(self.rows)
        self.positions_taken = 0
        self.streamed_file: tuple[str, int] | None = None

    @cached_property
    def dialect(self) -> Dialect:
        collations = {row[0]: row[2] for row in self.rows("SHOW CHARACTER SET")}
        return Dialect(
            mariadb=self.mariadb,
            version=self.version,
            lower_case_names=self.variables["lower_case_table_names"] != "0",
            collations=collations,
            explicit_timestamp_defaults=self.variables.get("explicit_defaults_for_timestamp") == "ON",
        )

    @cached_property
    def provider(self) -> providers.Provider:
        found = providers.recognise(self.variables)
        with suppress(RefusedError):  # as after an upgrade that left mysql.proc behind
            if found is providers.SELF_HOSTED and self.rows(_RDS_PROCEDURE):
                return providers.RDS
        return found

    @property
    def adds_hidden_keys(self) -> bool:
        return providers.recognise(self.variables) is providers.ALIBABA

    @cached_property
    def birth(self) -> str:
        """Differs after a new installation. MariaDB has no UUID, but dates grant tables for users who see them."""
        if not self.mariadb:
            return self.id
        made = self.value(
            "SELECT create_time FROM information_schema.tables WHERE table_schema = 'mysql' AND table_name = 'db'"
        )
        return str(made or "")

    @property
    def installation(self) -> str:
        """Tells this server from another with the same ID."""
        home = [self.variables["hostname"], self.variables["datadir"]] if self.mariadb else []
        return " ".join([*home, self.birth])

    def charset_of(self, collation: int | None) -> str:
        return self._charset_of_collation.get(collation or 0, "binary")

    @cached_property
    def _charset_of_collation(self) -> dict[int, str]:
        newer = self.mariadb and self.version >= 101000  # where one collation may serve many character sets
        view = "collation_character_set_applicability" if newer else "collations"
        return dict(self.rows(f"SELECT id, character_set_name FROM information_schema.{view}"))

    @property
    def logs_cascades(self) -> bool:
        return self.variables.get("innodb_native_foreign_keys") == "OFF"

    def rows(self, statement: str, parameters: Sequence[object] | None = None) -> Sequence[Any]:
        with self._lock:
            return self._session.rows(statement, parameters)

    def table_list(self, query: str, parameters: Sequence[object] | None = None) -> Sequence[Any]:
        """For information_schema.tables. MariaDB would wait for each locked table, and then list it all the same."""
        return self.rows(
            f"SET STATEMENT lock_wait_timeout = 0 FOR {query}" if self.mariadb else query, parameters
        )

    def value(self, statement: str, parameters: Sequence[object] | None = None) -> Any:
        with self._lock:
            return self._session.value(statement, parameters)

    def raw_row(self, statement: str) -> Sequence[bytes]:
        with self._lock:
            row: Sequence[bytes] = self._session.raw_rows(statement)[0]
        return row

    def lenient_rows(self, statement: str, parameters: Sequence[object]) -> Sequence[Any]:
        """Decodes leniently, since listings of the binlog quote statements in their original bytes."""
        with self._lock:
            rows = self._session.raw_rows(statement, parameters)
        return [[v.decode(errors="replace") if isinstance(v, bytes) else v for v in row] for row in rows]

    def connect(self, patience: float | None = None) -> Session:
        session = Session(self.address, patience)
        found = _variables(session)
        if any(
            found.get(n) != self.variables.get(n) for n in ("server_id", "server_uuid", "hostname", "datadir")
        ):
            session.close()
            raise UnavailableError(
                f"The address of catalog {self.address.catalog} now leads to another server."
            )
        return session

    def close(self) -> None:
        if self._lock.acquire(blocking=False):
            self._session.close()
            self._lock.release()
        else:
            self._session.interrupt()


def _variables(session: Session) -> dict[str, str]:
    return dict(session.rows("SHOW GLOBAL VARIABLES WHERE variable_name IN %s", [_VARIABLES.split()]))
