"""All our use of psycopg's undocumented API."""

from typing import Any

import psycopg
from psycopg import generators
from psycopg.pq.abc import PGresult

from sync_project.connectors.common.watchdog import Watch


def watch_waits(connection: Any, watch: Watch) -> None:
    """psycopg waits for the server only in `Connection.wait`."""
    connection.wait = watch.around(connection.wait)


def error_of(result: PGresult) -> psycopg.Error:
    return psycopg.errors.error_from_result(result)


def send_buffered(connection: psycopg.Connection[Any]) -> None:
    """It reads meanwhile, so that a server with much to say does not stop reading."""
    connection.wait(generators.send(connection.pgconn))


def next_result(connection: psycopg.Connection[Any]) -> PGresult:
    """Of a pipeline."""
    results: list[PGresult] = connection.wait(generators.fetch_many(connection.pgconn))
    if not results:
        raise psycopg.OperationalError("the connection is lost")
    return results[0]
