"""Looks at a server's binlog, and does to it what operators do."""

import time

import pytest

from harness.waiting import wait_until

_NEWER = ("8.4", "9")


def only_on(source, *flavors):
    if source.server.flavor not in flavors:
        pytest.skip(f"Only {', '.join(flavors)} can do this.")


def log_end(server):
    return server.execute("SHOW BINARY LOG STATUS" if server.flavor in _NEWER else "SHOW MASTER STATUS")[0][
        :2
    ]


def logged_since(server, start):
    """The types of the events from `start` to the end of its file."""
    with server.connect(use_unicode=False) as connection, connection.cursor() as cursor:
        cursor.execute("SHOW BINLOG EVENTS IN %s FROM %s", start)
        return {event[2].decode() for event in cursor}


def reset_log(server):
    server.execute("RESET BINARY LOGS AND GTIDS" if server.flavor in _NEWER else "RESET MASTER")


def purge_log(server):
    server.execute("FLUSH BINARY LOGS")

    def purged():  # MariaDB keeps a file until the engines have flushed its transactions
        server.execute("PURGE BINARY LOGS TO %s", [log_end(server)[0]])
        return len(server.execute("SHOW BINARY LOGS")) == 1

    wait_until(purged)


def next_second():
    """Waits for it, since the binlog tells time in whole seconds."""
    second = int(time.time()) + 1
    wait_until(lambda: time.time() > second + 0.02)
    return second


def restart(source, kill=False):
    source.server.stop(kill)
    source.server.start()
    reconnect(source)


def reconnect(source):
    source.connection.close()
    source.connection = source.server.connect(source.name)
