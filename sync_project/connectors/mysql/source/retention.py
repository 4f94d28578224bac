"""How long a server keeps its binlog. Some providers purge it themselves, whatever MySQL's variables say."""

from contextlib import suppress

from sync_project.connectors.mysql.client import RefusedError
from sync_project.connectors.mysql.providers import ALIBABA, AURORA, AZURE, CLOUD_SQL, RDS
from sync_project.connectors.mysql.server import Server
from sync_project.interfaces.source import RetentionNote

FOREVER = float("inf")
_VARIABLES = ("binlog_expire_logs_seconds", "expire_logs_days", "binlog_expire_logs_auto_purge")
# The procedure is the documented way. The table behind it needs no EXECUTE privilege.
_RDS_QUERIES = ("CALL mysql.rds_show_configuration()", "SELECT name, value FROM mysql.rds_configuration")


def kept_seconds(server: Server) -> float | None:
    """0 if files are purged at once, and None if the server does not tell."""
    if server.provider in (RDS, AURORA):
        return _kept_by_rds(server)
    if server.provider is ALIBABA:
        return None
    found = dict(server.rows("SHOW GLOBAL VARIABLES WHERE variable_name IN %s", [_VARIABLES]))
    seconds, days, purges = (found.get(name, 0) for name in _VARIABLES)
    if server.provider is AZURE:
        return float(seconds)
    kept = 0 if purges == "OFF" else float(seconds) or float(days) * 86400
    return kept or (None if server.provider is CLOUD_SQL else FOREVER)


def retention_note(server: Server) -> RetentionNote | None:
    kept, provider = kept_seconds(server), server.provider
    binlog = f"the binlog of catalog {server.address.catalog}"
    if kept == 0:
        return RetentionNote(
            f"{provider.name} may purge {binlog} at once, so any pause can cost a new copy. {provider.keep_binlog}",
            at_risk=True,
        )
    if kept is None and provider in (RDS, AURORA):
        return RetentionNote(
            f"Cannot read how long {provider.name} keeps {binlog}, which by default it may purge at once. "
            "Run: GRANT EXECUTE ON PROCEDURE mysql.rds_show_configuration TO that user.",
            at_risk=True,
        )
    if kept is None:
        return RetentionNote(
            f"{provider.name} does not tell how long it keeps {binlog}. {provider.keep_binlog}"
        )
    return None


def _kept_by_rds(server: Server) -> float | None:
    for query in _RDS_QUERIES:
        with suppress(RefusedError, ValueError):
            for name, hours, *_ in server.rows(query):
                if name == "binlog retention hours":
                    return float(hours or 0) * 3600
    return None
