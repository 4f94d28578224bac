import pytest

from harness.databases import MySqlDatabase
from harness.servers import MySqlServer
from harness.syncing import Sync, unlogged
from sync_project.connectors.mysql import providers
from sync_project.operations.check import check
from sync_project.operations.health import read_health
from sync_project.operations.health_report import Check

AS_ON_RDS = """
    CREATE TABLE mysql.rds_configuration (name VARCHAR(100), value VARCHAR(100), description VARCHAR(300));
    INSERT INTO mysql.rds_configuration VALUES ('source delay', '0', ''), ('binlog retention hours', NULL, '');
    CREATE PROCEDURE mysql.rds_show_configuration() SELECT * FROM mysql.rds_configuration"""


@pytest.fixture
def rds(tmp_path, target):
    with MySqlServer("mariadb") as server, MySqlDatabase(server) as source:
        source.execute(f"CREATE TABLE t (id INT PRIMARY KEY); {AS_ON_RDS}")
        yield Sync(tmp_path, source, target)


def retention(sync):
    (table,) = read_health(sync.plan).mappings
    return next(finding for finding in table.findings if finding.check is Check.RETENTION)


@pytest.mark.parametrize(
    ("variables", "provider"),
    [
        ({"basedir": "/usr/"}, providers.SELF_HOSTED),
        ({"basedir": "/rdsdbbin/mysql-8.0.36.R2/"}, providers.RDS),
        ({"basedir": "/rdsdbbin/oscar-8.0/", "aurora_version": "3.05.2"}, providers.AURORA),
        ({"version": "8.0.31-google"}, providers.CLOUD_SQL),
        ({"aad_auth_only": "OFF"}, providers.AZURE),
        ({"rds_release_date": "20230630"}, providers.ALIBABA),
    ],
)
def test_a_provider_is_known_by_its_variables(variables, provider):
    assert providers.recognise({"version": "8.0.36", **variables}) is provider


def test_retention_is_read_as_rds_reports_it(rds):
    rds.settle()
    (warning,) = check(rds.plan).warnings
    assert "at once" in warning and "rds_set_configuration" in warning
    assert (retention(rds).passed, retention(rds).message) == (False, warning)

    rds.source.execute("UPDATE mysql.rds_configuration SET value = 24; FLUSH LOGS; INSERT INTO t VALUES (1)")
    report = check(rds.plan)
    assert not report.warnings and any("keeps its binlog for 24 h" in line for line in report.passed)
    assert retention(rds).passed and retention(rds).figures["seconds_left"] == pytest.approx(86400, abs=600)

    rds.source.execute("RENAME TABLE mysql.rds_configuration TO mysql.elsewhere")
    assert "GRANT EXECUTE" in check(rds.plan).warnings[0] and not retention(rds).passed

    rds.source.execute(
        """CREATE OR REPLACE PROCEDURE mysql.rds_show_configuration() SELECT * FROM mysql.elsewhere;
           GRANT EXECUTE ON PROCEDURE mysql.rds_show_configuration TO cdc"""
    )
    assert not check(rds.plan).warnings and retention(rds).passed

    rds.source.execute("SET GLOBAL binlog_format = 'MIXED'")
    assert "DB parameter group" in str(check(rds.plan).problems[0])


@pytest.mark.parametrize(
    ("provider", "warning", "passed"),
    [(providers.AZURE, "at once", False), (providers.ALIBABA, "does not tell", True)],
)
def test_no_expiry_does_not_mean_for_ever_at_a_provider(mariadb_sync, monkeypatch, provider, warning, passed):
    mariadb_sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    mariadb_sync.settle()
    assert not check(mariadb_sync.plan).warnings
    monkeypatch.setattr(providers, "recognise", lambda variables: provider)
    assert warning in check(mariadb_sync.plan).warnings[0]
    assert retention(mariadb_sync).passed == passed


@pytest.mark.parametrize(
    ("provider", "columns", "added", "accepted"),
    [
        (providers.ALIBABA, "id INT, v TEXT", "BIGINT", True),
        (providers.ALIBABA, "id INT, v TEXT", "INT", False),
        (providers.ALIBABA, "id INT PRIMARY KEY, v TEXT", "BIGINT", False),
        (providers.SELF_HOSTED, "id INT, v TEXT", "BIGINT", False),
    ],
)
def test_only_alibabas_hidden_key_is_read_past(mariadb_sync, monkeypatch, provider, columns, added, accepted):
    """The column is there only while the rows are logged, so no definition shows it."""
    monkeypatch.setattr(providers, "recognise", lambda variables: provider)
    source = mariadb_sync.source
    source.execute(f"CREATE TABLE t ({columns}); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    mariadb_sync.settle()
    source.execute(unlogged(f"ALTER TABLE t ADD hidden {added} NOT NULL AUTO_INCREMENT UNIQUE INVISIBLE"))
    source.execute(
        "INSERT INTO t VALUES (3, 'c'); UPDATE t SET v = 'z' WHERE id = 1; DELETE FROM t WHERE id = 2"
    )
    source.execute(unlogged("ALTER TABLE t DROP hidden"))
    assert mariadb_sync.settle() == ([] if accepted else ["t"])
