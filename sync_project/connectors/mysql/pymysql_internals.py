"""All our use of PyMySQL's private API. This module is why pyproject.toml pins PyMySQL's minor version."""

import socket
from typing import Any

import pymysql
from pymysql.constants import CLIENT, CR

from sync_project.connectors.common.watchdog import Watch


def connect(connection: Any, ssl_mode: str, through: socket.socket | None = None) -> socket.socket:
    """Opens a connection that was made with `defer_connect`, and returns its socket."""
    connection._ssl_required = ssl_mode not in ("disabled", "preferred")
    if ssl_mode == "preferred":
        connection.client_flag &= ~CLIENT.SSL  # PyMySQL sets it again if the server has TLS.
    connection.connect(through)
    opened: socket.socket = connection._sock
    return opened


def set_timeout(connection: Any, seconds: float | None) -> None:
    connection._read_timeout = connection._write_timeout = seconds


def watch_waits(connection: Any, watch: Watch) -> None:
    connection._rfile.raw.readinto = watch.around(connection._rfile.raw.readinto)
    connection._write_bytes = watch.around(connection._write_bytes)


def start_raw_query(connection: Any, query: str) -> int:
    """Leaves the result's rows to `read_raw`, and returns the sequence number of their first packet."""
    connection.query(query, unbuffered=True)
    connection._result.unbuffered_active = False
    return int(connection._next_seq_id)


def read_raw(connection: Any, most_bytes: int) -> bytes:
    message = "Lost connection to MySQL server during query"
    try:
        piece: bytes = connection._rfile.read1(most_bytes)
    except OSError as error:
        raise pymysql.OperationalError(CR.CR_SERVER_LOST, f"{message} ({error})") from error
    if not piece:
        raise pymysql.OperationalError(CR.CR_SERVER_LOST, message)
    return piece


def raise_error_packet(packet: bytes) -> None:
    pymysql.err.raise_mysql_exception(packet)


def force_close(connection: Any) -> None:
    """Unlike `close`, this sends nothing, so it is safe in the middle of a result."""
    connection._force_close()
