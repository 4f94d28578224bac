"""Refuses a server whose binlog would not tell us everything."""

from datetime import datetime, timedelta, timezone

from sync_project.connectors.mysql.client import RefusedError
from sync_project.connectors.mysql.providers import SELF_HOSTED
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.anchoring import file_created, log_status
from sync_project.connectors.mysql.source.retention import kept_seconds
from sync_project.model.errors import SyncError, TableError
from sync_project.model.schema import TableName
from sync_project.model.zones import zone_named


def check_access(server: Server) -> list[str]:
    catalog, variables = f"catalog {server.address.catalog}", server.variables
    if variables["log_bin"] != "ON":
        raise SyncError(f"The server of {catalog} writes no binlog.", server.provider.enable_binlog)
    if variables["binlog_format"] != "ROW":
        raise SyncError(
            f"The server of {catalog} has binlog_format={variables['binlog_format']}.",
            server.provider.use_rows,
        )
    try:
        file_created(server, log_status(server).point.file)
    except RefusedError as error:
        raise SyncError(
            f"The user of {catalog} may not read the binlog: {error.detail}",
            "Run: GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO that user.",
        ) from None
    setting = "log_replica_updates" if "log_replica_updates" in variables else "log_slave_updates"
    if variables[setting] != "ON" and _is_replica(server):
        raise SyncError(
            f"The server of {catalog} is a replica that keeps replicated changes out of its own binlog.",
            server.provider.log_replicated.format(setting=setting),
        )
    ids = server.address.options.server_ids
    if ids and int(variables["server_id"]) in ids:
        raise SyncError(
            f"The 'server-id' of {catalog} includes {variables['server_id']}, which is the server's own.",
            "Choose another, or leave the option out.",
        )
    return [
        f"Logged in to {catalog}, version {variables['version']}.",
        f"The binlog of {catalog} has rows.",
        *_provider_findings(server),
        *_time_zone_findings(server),
    ]


def _provider_findings(server: Server) -> list[str]:
    if server.provider is SELF_HOSTED:
        return []
    kept = kept_seconds(server)
    keeps = f", which keeps its binlog for {kept / 3600:g} h" if kept else ""
    return [f"Catalog {server.address.catalog} is on {server.provider.name}{keeps}."]


def _time_zone_findings(server: Server) -> list[str]:
    declared = server.address.options.server_time_zone
    if declared is None:
        return []
    actual = _other_offset(server, declared)
    verdict = f"differs from the server's {actual}" if actual else "agrees with the server"
    return [f"The 'server-time-zone' of catalog {server.address.catalog}, {declared}, {verdict}."]


def check_zone(server: Server, zone: str) -> None:
    if actual := _other_offset(server, zone):
        raise TableError(
            f"A column that is declared TIMESTAMP would be read in {zone}, but the server is at {actual}.",
            "Give the table the server's zone as 'server-time-zone', or declare the column TIMESTAMP_LTZ.",
        )


def _other_offset(server: Server, zone: str) -> timezone | None:
    """The server's offset from UTC, unless the zone has the same now."""
    query = "SELECT TIMESTAMPDIFF(SECOND, NOW(), CONVERT_TZ(NOW(), '+00:00', @@global.time_zone))"
    actual = timedelta(seconds=server.value(query) or 0)
    return None if datetime.now(zone_named(zone)).utcoffset() == actual else timezone(actual)


def check_table(logged: tuple[str, str], table: TableName) -> None:
    """`logged` has the server's binlog-do-db and binlog-ignore-db lists."""
    only, ignored = (names.split(",") if names else [] for names in logged)
    left_out = table.namespace not in only if only else table.namespace in ignored
    if left_out:
        option = "binlog-do-db" if only else "binlog-ignore-db"
        raise TableError(
            f"The server's {option} filter keeps changes to {table} out of the binlog.",
            "Remove that filter from the server's options.",
        )


def _is_replica(server: Server) -> bool:
    if server.mariadb:
        # Its replica status needs a grant that we do not ask for. These two need none.
        running = server.rows("SHOW GLOBAL STATUS LIKE 'Slaves_running'")
        try:
            return bool(server.rows("SHOW ALL SLAVES STATUS"))
        except RefusedError:
            applied, logged = server.rows("SELECT @@gtid_slave_pos, @@gtid_binlog_pos")[0]
            return any(int(count) for _, count in running) or bool(applied and not logged)
    return bool(server.rows("SHOW REPLICA STATUS" if server.version >= 80022 else "SHOW SLAVE STATUS"))
