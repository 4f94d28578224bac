"""All our use of psycopg's undocumented API."""

from typing import Any

import psycopg
from psycopg.pq.abc import PGresult

from sync_project.connectors.common.watchdog import Watch


def watch_waits(connection: Any, watch: Watch) -> None:
    """psycopg waits for the server only in `Connection.wait`."""
    connection.wait = watch.around(connection.wait)


def error_of(result: PGresult) -> psycopg.Error:
    return psycopg.errors.error_from_result(result)
