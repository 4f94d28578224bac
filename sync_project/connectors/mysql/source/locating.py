"""Finds a stored position, on this server or a promoted replica, or one that a user names."""

from dataclasses import replace

from sync_project.connectors.mysql.client import RefusedError
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.anchoring import (
    domains_at,
    events_between,
    file_created,
    file_sizes,
    log_status,
    position_at,
)
from sync_project.connectors.mysql.source.binlog.dump import UNREADABLE, transaction_starts
from sync_project.connectors.mysql.source.failover import after_gtids, gtids_before, has_diverged
from sync_project.connectors.mysql.source.gtids import GtidDomains, GtidSet, is_gtid_set
from sync_project.connectors.mysql.source.position import FIRST_OFFSET, BinlogPosition, LogPoint, file_number
from sync_project.model.errors import HistoryLostError, TableError, UnreadableLogError
from sync_project.model.settings import Startup, StartupMode


def locate(server: Server, position: BinlogPosition) -> BinlogPosition:
    cause = f"the source is another server, whose binlog does not continue from {position}"
    if position.server != server.id:
        gtids = position.gtids if position.mariadb == server.mariadb else None
        if not gtids or not (found := after_gtids(server, gtids)):
            raise HistoryLostError(cause, same_server=False)
        if has_diverged(server, gtids, found):
            cause = "the source is another server, which took writes of its own while it was a replica"
            raise HistoryLostError(cause, same_server=False)
        return found
    sizes, alike = file_sizes(server), server.installation == position.installation
    if _has(server, sizes, position.point) and (alike or _has_same_gtids(server, position)):
        # Without its start, a prepared transaction makes its tables suspect if it ever commits.
        prepared = position.prepared if position.prepared and _has(server, sizes, position.prepared) else None
        return replace(position, installation=server.installation, prepared=prepared)
    if alike:
        cause = f"the source no longer has its binlog from {position} on: it was purged or reset"
    purged = min(map(file_number, sizes)) > file_number(position.point.file)
    raise HistoryLostError(cause, same_server=alike and (purged or bool(server.birth)))


def chosen_position(server: Server, startup: Startup) -> BinlogPosition:
    sizes = file_sizes(server)
    if startup.mode is StartupMode.EARLIEST:
        return _position(server, LogPoint(next(iter(sizes)), FIRST_OFFSET))
    if startup.mode is StartupMode.TIMESTAMP:
        return _position(server, _first_since(server, list(sizes), startup.timestamp_millis // 1000))
    remedy = "Choose a start that the binlog still has, or leave out 'scan.startup.mode'."
    if startup.gtids:
        if not is_gtid_set(startup.gtids, mariadb=server.mariadb):
            variable = "gtid_binlog_pos" if server.mariadb else "gtid_executed"
            raise TableError(f"'{startup.gtids}' is not a GTID set.", f"Write it as {variable} shows it.")
        found = after_gtids(server, startup.gtids)
        if found is None:
            raise TableError("The binlog does not continue from the given GTID set.", remedy)
        return found
    point = LogPoint(startup.file, startup.offset)
    if sizes.get(point.file, 0) < point.offset:
        raise TableError(f"The source has no binlog position {point.file}:{point.offset}.", remedy)
    if not _is_between_transactions(server, point):
        raise TableError(f"{point.file}:{point.offset} is not where a transaction starts.", remedy)
    return _position(server, point)


def _has(server: Server, sizes: dict[str, int], point: LogPoint) -> bool:
    try:
        return sizes.get(point.file, 0) >= point.offset and file_created(server, point.file) == point.created
    except UnreadableLogError:
        return False
    except RefusedError as error:
        if error.code not in UNREADABLE:
            raise
        return False


def _has_same_gtids(server: Server, position: BinlogPosition) -> bool:
    """A MariaDB server may have moved, or be another that was started in the same second."""
    gtids = domains_at(server, position.point)
    return gtids is not None and GtidDomains(gtids).last == GtidDomains(position.gtids or "").last


def _position(server: Server, point: LogPoint) -> BinlogPosition:
    if server.mariadb:
        return position_at(server, point, domains_at(server, point))
    if server.variables.get("gtid_mode") != "ON":
        return position_at(server, point, None)
    earlier = events_between(server, LogPoint(point.file, FIRST_OFFSET), point.offset)
    gtids = GtidSet(gtids_before(server, point.file))
    for *_, info in (event for event in earlier if event[2].startswith("Gtid")):
        origin, _, number = info.split("'")[1].lower().rpartition(":")
        gtids.add(origin, int(number))
    return position_at(server, point, str(gtids))


def _first_since(server: Server, files: list[str], seconds: int) -> LogPoint:
    end = log_status(server).point
    file = next((name for name in reversed(files) if file_created(server, name) < seconds), files[0])
    found = transaction_starts(server, LogPoint(file, FIRST_OFFSET))
    return next((point for point, time in found if time >= seconds), end)


def _is_between_transactions(server: Server, point: LogPoint) -> bool:
    try:
        found = server.lenient_rows("SHOW BINLOG EVENTS IN %s FROM %s LIMIT 1", [point.file, point.offset])
    except RefusedError:
        return False
    between = ("Gtid", "Anonymous_Gtid", "Previous_gtids")
    between_files = ("Format_desc", "Binlog_checkpoint", "Rotate", "Stop")
    return all(event[2].startswith(between + between_files) for event in found)
