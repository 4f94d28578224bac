import time

from harness.databases import MySqlDatabase, PostgresDatabase
from harness.servers import MySqlServer, PostgresServer
from harness.syncing import Sync
from sync_project.connectors.mysql.source import backlog
from sync_project.operations import findings
from sync_project.operations.health import read_health
from sync_project.operations.stalls import Stalls

HOUR = 3600


def health(sync, stalls=None):
    return {each.status.mapping.table.name: each for each in read_health(sync.plan, stalls).mappings}


def failing(sync, stalls=None):
    return {
        (name, found.check): found.message
        for name, each in health(sync, stalls).items()
        for found in each.findings
        if not found.passed
    }


def write_an_hour_ago(source, *statements):
    for statement in (f"SET timestamp = {int(time.time()) - HOUR}", *statements, "SET timestamp = DEFAULT"):
        source.execute(statement)


def test_only_tables_with_old_changes_waiting_are_stale(sync, monkeypatch):
    for name in ("busy", "quiet", "widened"):
        sync.source.execute(f"CREATE TABLE {name} (id INT PRIMARY KEY)")
    sync.source.execute(
        "CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES busy (id) ON DELETE CASCADE)"
    )
    assert [each.findings for each in health(sync).values()] == [()] * 4
    sync.once()
    assert failing(sync) == {}

    write_an_hour_ago(sync.source, "INSERT INTO busy VALUES (1)", "ALTER TABLE widened ADD extra INT")
    reached = [] if sync.source.server.flavor == "9" else ["child"]  # 9.6 logs what a cascade does
    assert failing(sync).keys() == {(name, "lag") for name in ("busy", "widened", *reached)}
    assert health(sync)["busy"].lag_seconds >= HOUR and health(sync)["quiet"].lag_seconds == 0

    with monkeypatch.context() as patch:
        patch.setattr(backlog, "MOST_BYTES", 0)
        assert "may hold changes" in failing(sync)["busy", "lag"]

    sync.write(settings={"schedule.cron": f"0 {(time.gmtime().tm_hour + 12) % 24} * * *"})
    assert failing(sync) == {}
    sync.write(settings={"schedule.cron": "*/10 * * * *"})
    assert ("busy", "lag") in failing(sync)

    sync.once()
    assert failing(sync) == {}


def test_a_column_elsewhere_with_the_name_of_a_quiet_table_is_no_change_to_it(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute("CREATE TABLE a (id INT PRIMARY KEY)")
    sync.once()
    with MySqlDatabase(sync.source.server) as other:
        for session in (other, sync.source):
            table = f"{other.name}.t"
            write_an_hour_ago(
                session,
                f"CREATE TABLE {table} (a INT, b INT)",
                f"ALTER TABLE {table} CHANGE a a BIGINT COMMENT 'a', ADD KEY a (a)",
                f"CREATE INDEX b ON {table} (a)",
                f"CREATE OR REPLACE VIEW {other.name}.v AS SELECT a FROM {table}",
                f"DROP TABLE {table}",
            )
        assert failing(sync) == {}


def test_a_refused_login_is_named_as_the_reason_for_an_unknown_lag(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute("CREATE TABLE a (id INT PRIMARY KEY)")
    sync.once()
    sync.write(source_options={"password": "wrong"})
    assert "Access denied" in failing(sync)["a", "lag"]


def test_altered_values_and_parked_tables_fail_until_they_are_mended(mariadb_sync):
    sync = mariadb_sync
    for name in ("odd", "taken"):
        sync.source.execute(f"CREATE TABLE {name} (id INT PRIMARY KEY, body TEXT)")
    sync.source.execute("INSERT INTO odd VALUES (1, CONCAT('a', CHAR(0)))")
    sync.target.execute("CREATE TABLE taken (id int PRIMARY KEY, body text); INSERT INTO taken VALUES (9)")
    sync.attempt()
    assert failing(sync).keys() == {("odd", "no_altered_values"), ("taken", "not_parked"), ("taken", "lag")}
    assert "sink.existing-rows" in health(sync)["taken"].last_error

    sync.source.execute("UPDATE odd SET body = 'a'")
    sync.target.execute("DELETE FROM taken")
    sync.once(copy_again=True)
    assert failing(sync) == {}
    assert [each.last_error for each in health(sync).values()] == ["", ""]


def test_a_checkpoint_is_reported_before_and_after_its_binlog_goes(tmp_path, target):
    with MySqlServer("mariadb", f"--binlog-expire-logs-seconds={HOUR}") as server:
        source = MySqlDatabase(server).__enter__()
        source.execute("CREATE TABLE a (id INT PRIMARY KEY)")
        sync = Sync(tmp_path, source, target)
        sync.once()
        source.execute("FLUSH BINARY LOGS")
        assert failing(sync) == {}
        assert HOUR / 2 < health(sync)["a"].findings[-1].figures["seconds_left"] <= HOUR

        # To the sessions that begin from here on, it is 45 minutes later.
        server.execute(f"SET GLOBAL init_connect = 'SET timestamp = {int(time.time()) + HOUR * 3 // 4}'")
        assert "may purge the checkpoint's log in" in failing(sync)["a", "binlog_retention"]

        source.execute("RESET MASTER")
        assert "copies the table again" in failing(sync)["a", "binlog_retention"]

        server.stop()
        assert str(read_health(sync.plan).problems[0]) in failing(sync)["a", "lag"]
        assert health(sync)["a"].status.position and read_health(sync.plan).problems


def test_a_source_that_cannot_date_its_log_is_stale_when_its_checkpoint_stands_still(
    tmp_path, mariadb_source, target, monkeypatch
):
    monkeypatch.setattr(findings, "LAG_LIMIT_SECONDS", 0)
    with PostgresServer("wal_level=logical") as server:
        source = PostgresDatabase(server).__enter__()
        source.execute("CREATE TABLE a (id int PRIMARY KEY)")
        target.execute("CREATE TABLE b (id int PRIMARY KEY)")
        sync, stalls = Sync(tmp_path, mariadb_source, target), Stalls()
        sync.write(
            f"CREATE CATALOG pg WITH ('type'='postgres', 'endpoint'='127.0.0.1:{server.port}',"
            f" 'username'='postgres', 'password'='', 'dbname'='{source.name}');"
            f"INSERT INTO b SELECT id FROM pg.{source.name}.a /*+ OPTIONS('binlog'='true') */;"
        )
        sync.once()
        source.execute("INSERT INTO a VALUES (1)")
        assert health(sync)["a"].lag_seconds is None
        assert failing(sync, stalls) == {}
        assert "behind the source's log" in failing(sync, stalls)["a", "lag"]
        sync.once()
        assert failing(sync, stalls) == {}
