"""SQLAlchemy engines for users' own queries. They log in as our sessions do, and keep the server's settings."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import psycopg
import sqlalchemy

from sync_project.connectors.common.options import CatalogOptions
from sync_project.connectors.iceberg.options import IcebergOptions
from sync_project.connectors.mysql import client as mysql
from sync_project.connectors.mysql.options import MySqlOptions
from sync_project.connectors.postgres import client as postgres
from sync_project.connectors.postgres.names import fitted
from sync_project.connectors.postgres.options import PostgresOptions
from sync_project.connectors.starrocks.options import StarRocksOptions
from sync_project.model.errors import SyncError, UnavailableError


def create_engine(
    catalog: str, options: CatalogOptions, database: str, secrets: Collection[str]
) -> sqlalchemy.Engine:
    if isinstance(options, PostgresOptions):
        address = postgres.Address(catalog, options, fitted(database), secrets)
        return _engine("postgresql+psycopg", lambda: _PlainPostgres(address).connection)
    if isinstance(options, MySqlOptions):
        logins = [options]
    elif isinstance(options, StarRocksOptions):
        shared = options.login()
        logins = [
            MySqlOptions.model_construct(hostname=h, port=p, **shared) for h, p in options.sql_addresses
        ]
    elif isinstance(options, IcebergOptions):
        raise SyncError(f"The catalog `{catalog}` has no server that runs SQL.", "Use read_table.")
    else:
        raise SyncError(
            f"The catalog `{catalog}` has no SQLAlchemy engine, which would lock the sync out of its file.",
            "Use read_sql or read_table.",
        )
    *others, last = (mysql.Address(catalog, login, secrets) for login in logins)

    def connect() -> Any:
        for other in others:
            with suppress(UnavailableError):
                return _PlainMySql(other).using(database)
        return _PlainMySql(last).using(database)

    return _engine("mysql+pymysql", connect)


def _engine(dialect: str, connect: Callable[[], Any]) -> sqlalchemy.Engine:
    """The URL holds no password. There is no pool, so an engine that is never disposed of holds no connection."""
    return sqlalchemy.create_engine(f"{dialect}://", creator=connect, poolclass=sqlalchemy.NullPool)


class _PlainPostgres(postgres.Session):
    def _set_up(self, connection: psycopg.Connection[Any], settings: str) -> None:
        connection.autocommit, connection.cursor_factory = False, psycopg.Cursor


class _PlainMySql(mysql.Session):
    def using(self, database: str) -> Any:
        try:
            self.rows(f"USE {mysql.quoted(database)}")
        except SyncError:
            self.close()
            raise
        return self.connection

    def _configure(self) -> None:
        with self.errors():
            self.connection.autocommit(False)

    def _start_watch(self) -> None:
        pass
