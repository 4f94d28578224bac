"""A connection to a frontend's SQL port. Every value comes back as text."""

import re
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

from pymysql.cursors import SSCursor

from sync_project.connectors.common.row_blocks import in_blocks
from sync_project.connectors.common.watchdog import Sign
from sync_project.connectors.mysql import client as mysql
from sync_project.connectors.mysql.client import RefusedError
from sync_project.connectors.mysql.options import MySqlOptions
from sync_project.connectors.starrocks.options import StarRocksOptions
from sync_project.model.errors import SyncError, TableError, TargetUnavailableError, UnavailableError

STATEMENT_SECONDS = 6 * 3600
_SETTINGS = {
    "query_timeout": STATEMENT_SECONDS,
    "insert_timeout": STATEMENT_SECONDS,
    "enable_insert_strict": "true",
    "sql_select_limit": 2**63 - 1,
    "follower_query_forward_mode": "'leader'",  # a follower may not have seen the last load yet
}
_TRANSIENT = re.compile(
    r"(?i)(?:backend|compute node).*(?:not found|not alive|is down)|no (?:alive|available|queryable)"
    r"|scan info is invalid|lost replicas|alive backend is \[\]|planner use long time|creation timed out"
    r"|rpc (?:fail|error)|forward.*fail"
    r"|too many versions|compaction score|running txns|reach limit of connections|capacity limit"
)


@dataclass(frozen=True, repr=False)
class Address:
    catalog: str
    options: StarRocksOptions
    secrets: Collection[str]


@dataclass(frozen=True)
class Cluster:
    """What differs from one cluster to the next. One that `folds_names` keeps databases and tables in lower case."""

    version: str
    folds_names: bool

    def is_older_than(self, *release: int) -> bool:
        """A build with no number counts as new."""
        numbers = re.match(r"(\d+)\.(\d+)\.(\d+)", self.version)
        return numbers is not None and tuple(map(int, numbers.groups())) < release

    def stored(self, name: str) -> str:
        """SQL folds identifiers by itself. Literals, paths and headers need this."""
        return name.lower() if self.folds_names else name


class DeniedError(SyncError):
    def __init__(self, catalog: str, detail: str) -> None:
        super().__init__(
            f"Catalog {catalog} denied access: {detail}",
            "`sync-project check` prints the GRANTs that are missing.",
        )


class _Frontend(mysql.Session):
    unlisted = Sign.UNLISTED

    def _identify(self) -> int:
        return int(self.connection.thread_id())  # type: ignore[no-untyped-call]

    def _configure(self) -> None:
        self.connection.decoders = {}
        for name, value in _SETTINGS.items():
            with suppress(RefusedError):  # not every version has every setting
                self.rows(f"SET {name} = {value}")


class Session:
    """Connects when first used, to the first frontend that answers. It serves one thread at a time."""

    def __init__(self, address: Address, patience: float | None = None) -> None:
        self.address, self._patience = address, patience
        self._frontend: _Frontend | None = None

    def rows(self, statement: str) -> list[tuple[str, ...]]:
        with self._errors() as frontend:
            return list(frontend.rows(statement))

    def value(self, statement: str) -> str | None:
        rows = self.rows(statement)
        return rows[0][0] if rows else None

    def records(self, statement: str) -> list[dict[str, str]]:
        """Returns rows by column name, since the columns of SHOW differ between versions."""
        with self._errors() as frontend, frontend.errors(), frontend.connection.cursor() as cursor:
            cursor.execute(statement)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor]

    def blocks(self, statement: str) -> Generator[list[tuple[str, ...]], None, None]:
        """Nothing else may use the session meanwhile."""
        with self._errors() as frontend, frontend.errors(), frontend.connection.cursor(SSCursor) as cursor:
            cursor.execute(statement)
            yield from in_blocks(cursor)

    @cached_property
    def cluster(self) -> Cluster:
        setting = self.rows("SHOW VARIABLES LIKE 'enable_table_name_case_insensitive'")
        folds_names = any(value.lower() == "true" for _, value in setting)
        return Cluster(str(self.value("SELECT current_version()")), folds_names)

    def interrupt(self) -> None:
        if frontend := self._frontend:
            frontend.interrupt()

    def close(self) -> None:
        frontend, self._frontend = self._frontend, None
        if frontend:
            frontend.close()

    @contextmanager
    def _errors(self) -> Iterator[_Frontend]:
        catalog = self.address.catalog
        try:
            self._frontend = self._frontend or self._connect()
            yield self._frontend
        except UnavailableError as error:
            self.close()
            raise TargetUnavailableError(error.cause, error.remedy) from None
        except RefusedError as error:
            if "access denied" in error.detail.lower():
                raise DeniedError(catalog, error.detail) from None
            if _TRANSIENT.search(error.detail):
                raise TargetUnavailableError(f"Catalog {catalog} is unavailable: {error.detail}") from None
            raise

    def _connect(self) -> _Frontend:
        *first, last = self.address.options.sql_addresses
        for host, port in first:
            with suppress(UnavailableError):
                return self._connect_to(host, port)
        return self._connect_to(*last)

    def _connect_to(self, host: str, port: int) -> _Frontend:
        address = self.address
        login = MySqlOptions.model_construct(hostname=host, port=port, **address.options.login())
        try:
            return _Frontend(mysql.Address(address.catalog, login, address.secrets), self._patience)
        except SyncError as error:
            error.remedy = error.remedy.replace("hostname, port", "endpoint or jdbc-url")
            raise


@contextmanager
def about(table: object) -> Iterator[None]:
    """Turns a refused statement into an error of this table."""
    try:
        yield
    except RefusedError as error:
        raise TableError(f"StarRocks refused a statement on {table}: {error.detail}") from error
