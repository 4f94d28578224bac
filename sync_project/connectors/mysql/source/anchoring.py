"""Finds the end of the log, and positions up to which all transactions are visible to SELECT.

A transaction is in the binlog before other sessions see it: for a moment with group commit, and for as
long as a replica keeps silent with semi-synchronous replication. A copy that started from the end of
the log would miss it both ways.
"""

import re
import time
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from sync_project.connectors.mysql.client import Session
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.binlog.dump import Dump
from sync_project.connectors.mysql.source.gtids import GtidDomains, GtidSet
from sync_project.connectors.mysql.source.position import FIRST_OFFSET, BinlogPosition, LogPoint
from sync_project.model.errors import UnavailableError
from sync_project.model.schema import TableName

_PATIENCE_SECONDS = 15
_PAGE = 2000
_GTID_EVENTS = ("Gtid", "Gtid_tagged", "Gtid_tagged_log_event", "Anonymous_Gtid")


@dataclass(frozen=True)
class LogStatus:
    point: LogPoint
    filters: tuple[str, str]


class NoQuietMomentError(Exception):
    """The tables were written during every attempt to start a snapshot."""


def log_status(server: Server) -> LogStatus:
    newer = not server.mariadb and server.version >= 80200
    file, offset, only, ignored, *_ = server.rows(
        "SHOW BINARY LOG STATUS" if newer else "SHOW MASTER STATUS"
    )[0]
    return LogStatus(LogPoint(file, offset), (only, ignored))


def file_sizes(server: Server) -> dict[str, int]:
    return {row[0]: row[1] for row in server.rows("SHOW BINARY LOGS")}


def domains_at(server: Server, point: LogPoint) -> str | None:
    """MariaDB's GTIDs as of a point. For writers other than a domain's last, they may be later ones."""
    last, writers = server.rows("SELECT @@gtid_binlog_pos, @@gtid_binlog_state")[0]
    if log_status(server).point.order != point.order:  # this function reads the file from its start
        last = server.value("SELECT BINLOG_GTID_POS(%s, %s)", [point.file, point.offset])
    if last is None:
        return None
    begun = GtidDomains(last).last
    earlier = [gtid for gtid in writers.split(",") if gtid and int(gtid.partition("-")[0]) in begun]
    return str(GtidDomains(",".join([*earlier, last])))


def file_created(server: Server, file: str) -> int:
    if server.streamed_file and server.streamed_file[0] == file:
        return server.streamed_file[1]
    with closing(Dump(server, LogPoint(file, FIRST_OFFSET), follow=False)) as dump:
        while not dump.created and not dump.ended:
            dump.read(1)
        return dump.created


def position_at(server: Server, point: LogPoint, gtids: str | None) -> BinlogPosition:
    server.positions_taken += 1
    point = replace(point, created=file_created(server, point.file))
    return BinlogPosition(server.id, server.installation, point, server.mariadb, gtids)


def settled_position(server: Server) -> BinlogPosition:
    """Returns a position before which every transaction is visible to any later read."""
    if server.mariadb:
        with closing(server.connect()) as session:
            return pinned_snapshot(server, session, ())
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (position := _with_gtids(server, _settled_point(server, deadline))) is None:
        continue
    return position


def pinned_snapshot(server: Server, session: Session, tables: Collection[TableName]) -> BinlogPosition:
    """Start a transaction that sees `tables` exactly as of the position that is returned."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    if server.mariadb:
        session.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        point = _snapshot_point(session)
        return position_at(server, point, domains_at(server, point))
    # MySQL does not tell where a snapshot stands. It does not matter if the tables were left alone meanwhile.
    while time.monotonic() < deadline:
        before = _settled_point(server, deadline)
        session.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        after = log_status(server).point
        quiet = before.file == after.file and not any(
            _may_touch(event, tables) for event in events_between(server, before, after.offset)
        )
        if quiet and (position := _with_gtids(server, before)):
            return position
    raise NoQuietMomentError


def wait_until_visible(server: Server) -> None:
    """Reads that start afterwards see all that was in the log before."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    if not server.mariadb:
        _settled_point(server, deadline)
        return
    end = log_status(server).point
    while _snapshot_point(server).order < end.order:
        if time.monotonic() > deadline:
            raise _not_visible(server)
        time.sleep(0.002)


def _snapshot_point(asked: Server | Session) -> LogPoint:
    """Outside a snapshot, MariaDB gives the end of the last transaction that is visible."""
    status = dict(asked.rows("SHOW STATUS LIKE 'Binlog\\_snapshot\\_%'"))
    return LogPoint(status["Binlog_snapshot_file"], int(status["Binlog_snapshot_position"]))


def events_between(server: Server, start: LogPoint, end: int) -> Iterator[Any]:
    offset, page = start.offset, 50
    while offset < end:
        rows = server.lenient_rows("SHOW BINLOG EVENTS IN %s FROM %s LIMIT %s", [start.file, offset, page])
        whole = len(rows) < page or rows[-1][1] >= end
        # The events inside a compressed transaction share one offset, so a page restarts at its last.
        yield from (row for row in rows if row[1] < (end if whole else rows[-1][1]))
        if whole:
            return
        offset, page = rows[-1][1], page * 4 if rows[-1][1] == offset else _PAGE


def _may_touch(event: Any, tables: Collection[TableName]) -> bool:
    kind, info = event[2], event[5]
    if kind == "Table_map":
        return any(info.endswith(f"({table})") for table in tables)
    return kind in ("Query", "Execute_load_query") and info not in ("BEGIN", "COMMIT")


def _settled_point(server: Server, deadline: float) -> LogPoint:
    """Wait until the transactions that were committing when the end of the log was read are done."""
    point = log_status(server).point
    owned = set(_owned_gtids(server))
    anonymous_done = server.variables.get("gtid_mode") == "ON"
    while time.monotonic() < deadline:
        anonymous_done = anonymous_done or _anonymous_done(server, point)
        owned = owned and owned.intersection(_owned_gtids(server))
        if anonymous_done and not owned:
            return point
        time.sleep(0.002)
    raise _not_visible(server)


def _not_visible(server: Server) -> UnavailableError:
    return UnavailableError(
        f"A transaction of catalog {server.address.catalog} is in the binlog but has yet to become visible.",
        "It may be waiting for a semi-synchronous replica.",
    )


def _owned_gtids(server: Server) -> list[str]:
    return re.findall(r"[^,\s]+", server.value("SELECT @@global.gtid_owned"))


def _anonymous_done(server: Server, point: LogPoint) -> bool:
    """Without a GTID, a transaction is counted as ongoing from when it is logged until it is visible."""
    end = log_status(server).point
    ongoing = int(server.rows("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")[0][1])
    if not ongoing or end.file != point.file:  # a file is closed only once all in it has committed
        return True
    if server.variables["binlog_order_commits"] != "ON":
        return False
    # Commits finish in log order, so the ongoing ones are the last in the log.
    return sum(event[2] in _GTID_EVENTS for event in events_between(server, point, end.offset)) >= ongoing


def _with_gtids(server: Server, point: LogPoint) -> BinlogPosition | None:
    """None if the log has moved on to another file."""
    if server.variables.get("gtid_mode") != "ON":
        return position_at(server, point, None)
    executed = GtidSet(server.value("SELECT @@global.gtid_executed"))
    end = log_status(server).point
    if end.file != point.file:
        return None
    later = [
        event[5].split("'")[1]
        for event in events_between(server, point, end.offset)
        if event[2] in _GTID_EVENTS
    ]
    executed.remove(GtidSet(",".join(later)))
    return position_at(server, point, str(executed))
