"""Who runs a server. A managed one has no option file, so each provider has its own way to change a setting."""

from collections.abc import Mapping
from dataclasses import dataclass

VARIABLES = "basedir aurora_version cloudsql_iam_authentication aad_auth_only rds_release_date"
_RDS_RETENTION = "Run: CALL mysql.rds_set_configuration('binlog retention hours', 168)."


@dataclass(frozen=True)
class Provider:
    """The texts are remedies. `{setting}` is the server's name for log_replica_updates."""

    name: str
    enable_binlog: str
    use_rows: str
    log_replicated: str
    keep_binlog: str


SELF_HOSTED = Provider(
    "",
    "Start it with log_bin set, and binlog_format=ROW.",
    "Set it to ROW.",
    "Start it with {setting}=ON, or point the catalog at its primary.",
    "Raise binlog_expire_logs_seconds.",
)
RDS = Provider(
    "Amazon RDS",
    "Turn on automated backups, with a retention period of a day or more. RDS writes a binlog only then.",
    "Set binlog_format to ROW in a custom DB parameter group. Reboot the instance if that group is new to it.",
    "Turn on automated backups for the replica, or point the catalog at its primary.",
    _RDS_RETENTION,
)
_AURORA_ROWS = "Set binlog_format to ROW in a custom DB cluster parameter group, and reboot the writer."
AURORA = Provider(
    "Amazon Aurora",
    f"{_AURORA_ROWS} Use the cluster's writer endpoint, since readers have no binlog.",
    _AURORA_ROWS,
    "Point the catalog at the writer endpoint of the primary cluster.",
    _RDS_RETENTION,
)
CLOUD_SQL = Provider(
    "Cloud SQL",
    "Turn on point-in-time recovery, or run: gcloud sql instances patch INSTANCE --enable-bin-log.",
    "Cloud SQL itself logs rows, so look among the instance's database flags for what changes that.",
    "Run `gcloud sql instances patch REPLICA --enable-bin-log`, or point the catalog at its primary.",
    "Set the database flag binlog_expire_logs_seconds, or expire_logs_days on 5.7.",
)
AZURE = Provider(
    "Azure Database for MySQL",
    "Point the catalog at the primary of a Flexible Server, where log_bin is always on.",
    "Set binlog_format to ROW under Server parameters in the portal.",
    "Point the catalog at its primary.",
    "Set binlog_expire_logs_seconds under Server parameters in the portal, such as to 604800.",
)
ALIBABA = Provider(
    "Alibaba RDS",
    "Point the catalog at the primary instance, which always writes one.",
    "Set binlog_format to ROW on the console's Parameters page.",
    "Point the catalog at the primary instance.",
    "It is set in the console, under Backup and Restoration, as the retention policy of local logs.",
)


def recognise(variables: Mapping[str, str]) -> Provider:
    """By the server's own variables, since a bastion, a proxy or an alias hides its host name."""
    if "aurora_version" in variables:
        return AURORA
    if variables.get("basedir", "").startswith("/rdsdbbin/"):
        return RDS
    if "cloudsql_iam_authentication" in variables or "-google" in variables["version"]:
        return CLOUD_SQL
    if "aad_auth_only" in variables or "-azure" in variables["version"]:
        return AZURE
    return ALIBABA if "rds_release_date" in variables else SELF_HOSTED
