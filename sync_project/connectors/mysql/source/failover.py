"""Finds the place in a server's log that follows some GTIDs, and tells whether it is safe to go on from there."""

from collections.abc import Iterator
from contextlib import closing

from sync_project.connectors.mysql.client import RefusedError
from sync_project.connectors.mysql.ddl import statements as ddl
from sync_project.connectors.mysql.options import SYSTEM_DATABASES
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.anchoring import (
    domains_at,
    file_sizes,
    log_status,
    position_at,
)
from sync_project.connectors.mysql.source.binlog import events
from sync_project.connectors.mysql.source.binlog.dump import UNREADABLE, Dump, transaction_starts
from sync_project.connectors.mysql.source.binlog.statements import named_tables, read_statement
from sync_project.connectors.mysql.source.binlog.transactions import Assembler, Transaction
from sync_project.connectors.mysql.source.binlog.writes import SideEffects
from sync_project.connectors.mysql.source.gtids import GtidDomains, GtidSet
from sync_project.connectors.mysql.source.position import FIRST_OFFSET, BinlogPosition, LogPoint
from sync_project.model.schema import TableName

_ANY_TABLE = TableName("", "")


def after_gtids(server: Server, gtids: str) -> BinlogPosition | None:
    """None unless the server has had all of these transactions, and its log has all the others."""
    if server.mariadb:
        return _after_domains(server, GtidDomains(gtids))
    if server.variables.get("gtid_mode") != "ON":
        return None
    seen = GtidSet(gtids)
    executed, purged = map(GtidSet, server.rows("SELECT @@global.gtid_executed, @@global.gtid_purged")[0])
    if not executed.covers(seen) or not seen.covers(purged):
        return None
    file = next(
        (f for f in reversed(file_sizes(server)) if seen.covers(GtidSet(gtids_before(server, f)))), None
    )
    return position_at(server, LogPoint(file, FIRST_OFFSET), str(seen)) if file else None


def has_diverged(server: Server, gtids: str, found: BinlogPosition) -> bool:
    """Whether the replica took writes of its own, which going on from `found` would miss or put out of order."""
    if server.mariadb:
        return _skips_writes(server, GtidDomains(gtids), found.point)
    return _reorders_writes(server, GtidSet(gtids), found.point)


def gtids_before(server: Server, file: str) -> str:
    first = server.lenient_rows("SHOW BINLOG EVENTS IN %s LIMIT 3", [file])
    return ",".join(event[5].strip("[]") for event in first if event[2] in ("Previous_gtids", "Gtid_list"))


def _after_domains(server: Server, seen: GtidDomains) -> BinlogPosition | None:
    end = log_status(server).point
    try:
        point, _ = next(transaction_starts(server, LogPoint("", FIRST_OFFSET), seen.connect_state), (end, 0))
    except RefusedError as error:
        if error.code not in UNREADABLE:
            raise
        return None
    # With several domains, what we have seen need not be a prefix of this server's log.
    gtids = domains_at(server, point)
    return position_at(server, point, gtids) if GtidDomains(gtids or "").last == seen.last else None


def _reorders_writes(server: Server, seen: GtidSet, start: LogPoint) -> bool:
    """Transactions of one origin change places only if they are independent, so gaps do no harm."""
    met = GtidSet(f"{gtids_before(server, start.file)},{server.value('SELECT @@global.gtid_purged')}")
    writers: dict[TableName, set[object]] = {}
    side_effects = SideEffects(server)
    for _, transaction in _transactions(server, start):
        if met.covers(seen):
            break
        if (gtid := transaction.gtid) is None or len(gtid) != 2:
            continue
        if not seen.has(*gtid):
            for table in _written(server, side_effects, transaction):
                writers.setdefault(table, set()).add(gtid[0])
            continue
        met.add(*gtid)
        tables = _written(server, side_effects, transaction) if writers else set()
        if any(origins != {gtid[0]} for table, origins in writers.items() if {table, _ANY_TABLE} & tables):
            return True
    return False


def _skips_writes(server: Server, seen: GtidDomains, end: LogPoint) -> bool:
    """What a replica wrote before it began to replicate is how it was set up, and does not count."""
    files = list(file_sizes(server))
    files = files[: files.index(end.file) + 1]
    lists = [GtidDomains(gtids_before(server, file)).gtids for file in files]
    unseen = [{gtid for gtid in gtids if not seen.has(*gtid)} for gtids in lists]
    side_effects = SideEffects(server)
    for index, file in enumerate(files):
        if file != end.file and unseen[index] == unseen[index + 1]:
            continue
        replicating = len(unseen[index]) < len(lists[index])
        for place, transaction in _transactions(server, LogPoint(file, FIRST_OFFSET)):
            if place.file != file or place.order > end.order:
                break
            if (gtid := transaction.gtid) is None or len(gtid) != 3:
                continue
            if seen.has(*gtid):
                replicating = True
            elif replicating and _written(server, side_effects, transaction):
                return True
    return False


def _transactions(server: Server, start: LogPoint) -> Iterator[tuple[LogPoint, Transaction]]:
    """Yields each transaction with its end, up to the end of the log."""
    assembler = Assembler(lambda _: True, lambda event: read_statement(server, event)[0])
    with closing(Dump(server, start, follow=False)) as dump:
        for offset, event in dump.read_to_end():
            if transaction := assembler.take(offset, event):
                yield LogPoint(dump.file, offset), transaction


def _written(server: Server, side_effects: SideEffects, transaction: Transaction) -> set[TableName]:
    tables = {_ANY_TABLE} if transaction.doubt else set()
    for event in transaction:
        if event[4] == events.TABLE_MAP:
            tables.add(events.mapped_table(event))
        elif event[4] in (events.QUERY, events.COMPRESSED_QUERY):
            statement, _ = read_statement(server, event)
            if isinstance(statement, ddl.Write):
                # Any other table may have had a trigger at the time.
                is_system = all(table.namespace in SYSTEM_DATABASES for table in statement.written)
                if not (is_system and side_effects.rule_out(statement)):
                    tables.add(_ANY_TABLE)
            elif not isinstance(statement, ddl.Optimize):
                vague = isinstance(statement, ddl.Unknown | ddl.DropDatabase)
                tables.update([_ANY_TABLE] if vague else named_tables(statement))
    return {table for table in tables if table.namespace not in SYSTEM_DATABASES}
