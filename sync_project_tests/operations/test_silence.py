"""A network that swallows everything and closes nothing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from harness.databases import PostgresDatabase
from harness.servers import CDC_PASSWORD, CDC_USER, HOST, PostgresServer
from harness.syncing import mysql_catalog
from harness.waiting import wait_until
from sync_project.connectors.common import watchdog
from sync_project.connectors.hologres.sink.lease import HologresLease
from sync_project.connectors.mysql import client as mysql
from sync_project.connectors.mysql.options import MySqlOptions
from sync_project.connectors.mysql.sink.lease import MySqlLease
from sync_project.connectors.postgres import client as postgres
from sync_project.connectors.postgres.options import PostgresOptions
from sync_project.connectors.postgres.sink import lease as postgres_lease
from sync_project.connectors.starrocks.sink import loading
from sync_project.model.errors import UnavailableError
from sync_project_tests.connectors.postgres.source.reading import Reading
from sync_project_tests.operations.scripts import SLOWLY, on_every_target
from sync_project_tests.support.switchboard import Switchboard

pytestmark = pytest.mark.usefixtures("impatient")


@pytest.fixture
def signs(monkeypatch):
    """All that servers have said of silent connections."""
    heard, start = [], watchdog.Watch.__init__

    def noting(self, descriptor, ask):
        start(self, descriptor, lambda: (heard.append(sign := ask()), sign)[1])

    monkeypatch.setattr(watchdog.Watch, "__init__", noting)
    return heard


def mysql_session(port):
    login = {"username": CDC_USER, "password": CDC_PASSWORD, "default-database": "mysql"}
    options = MySqlOptions.model_validate({"hostname": HOST, "port": port, **login})
    return closing(mysql.Session(mysql.Address("db", options, ())))


def postgres_session(port, username="postgres"):
    options = PostgresOptions.model_validate(
        {"endpoint": f"{HOST}:{port}", "username": username, "password": "", "dbname": "postgres"}
    )
    return closing(postgres.Session(postgres.Address("db", options, "postgres", ())))


def held_until(enough, statement, release):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(statement)
        try:
            wait_until(lambda: enough() or waiting.done())
        finally:
            release()
        return waiting.result()


def test_mysql_is_waited_for_while_it_works_and_no_longer(source, signs):
    source.execute(f"DO GET_LOCK('{source.name}', 0)")
    with (
        Switchboard(source.server) as line,
        mysql_session(line.port) as reading,
        mysql_session(line.port) as writing,
    ):
        assert held_until(
            lambda: signs.count(watchdog.Sign.WORKING) >= 3,
            lambda: reading.value(f"SELECT GET_LOCK('{source.name}', 100)"),
            lambda: source.execute(f"DO RELEASE_LOCK('{source.name}')"),
        )
        line.go_silent()
        with pytest.raises(UnavailableError, match="stopped answering"):
            reading.value("SELECT 1")
        with pytest.raises(UnavailableError, match="stopped answering"):
            writing.value("SELECT %s", ["x" * (1 << 20)])


def test_postgres_is_waited_for_while_it_works_or_has_no_connection_to_spare_and_no_longer(target, signs):
    target.execute(f"CREATE ROLE {target.name} LOGIN CONNECTION LIMIT 1")
    with Switchboard(target.server) as line, target.server.connect() as holder:
        for user, sign in (target.name, watchdog.Sign.UNKNOWN), ("postgres", watchdog.Sign.WORKING):
            holder.execute("SELECT pg_advisory_lock(86)")
            with postgres_session(line.port, user) as session:
                session.execute("SET lock_timeout = 0")
                assert held_until(
                    lambda sign=sign: signs.count(sign) >= 3,
                    lambda: session.rows("SELECT pg_advisory_xact_lock(86)"),
                    lambda: holder.execute("SELECT pg_advisory_unlock(86)"),
                )
        with postgres_session(line.port) as session:
            session.execute("CREATE TEMP TABLE t (v text)")
            with (
                pytest.raises(UnavailableError, match="stopped answering"),
                session.errors(),
                session.connection.cursor().copy("COPY t FROM STDIN") as copy,
            ):
                line.go_silent()
                copy.write(b"x\n" * (1 << 20))


@pytest.mark.parametrize("sink", ["starrocks"], indirect=True)
def test_starrocks_is_waited_for_while_it_works(script, sink, signs):
    sync = script("main").create("a").of("a")
    held = sink.double.faults.hold(sql="CREATE TABLE.*stage")

    assert held_until(lambda: signs.count(watchdog.Sign.WORKING) >= 3, sync.settle, held.release) == ["a"]
    assert not sync.seen.notices


@on_every_target()
def test_a_cut_from_the_target_ends_in_recovery(script, sink, monkeypatch):
    monkeypatch.setattr(postgres_lease.PostgresLease, "beat_seconds", 0.2)
    monkeypatch.setattr(MySqlLease, "beat_seconds", 0.2)
    for lease in postgres_lease.PostgresLease, HologresLease, MySqlLease:
        monkeypatch.setattr(lease, "silence_seconds", 2)
    sync, catalog = script("main").create("a"), sink.catalog
    port = catalog.get("port") or catalog["endpoint"].rpartition(":")[2]
    with Switchboard(SimpleNamespace(port=int(port))) as line:
        address = {"port": line.port} if "port" in catalog else {"endpoint": f"{HOST}:{line.port}"}
        with sync.of("a", target_options=address).following() as seen:
            wait_until(lambda: seen.copied)
            line.go_silent()
            sync.source.execute("UPDATE a SET v = 7")
            wait_until(lambda: any("stopped answering" in notice for notice in seen.notices))
            sync.source.execute("DELETE FROM a WHERE id = 1")
            sync.wait_until_equal()

    assert seen.copied == ["a"]


@pytest.mark.parametrize("sink", ["starrocks"], indirect=True)
@pytest.mark.long
def test_a_cut_from_the_http_port_of_starrocks_ends_in_recovery(script, sink, monkeypatch):
    monkeypatch.setattr(loading, "_GRACE_SECONDS", 1)
    sync = script("main").create("a")
    with Switchboard(SimpleNamespace(port=sink.double.http_ports[0])) as line:
        options = {
            "load-url": f"{HOST}:{line.port}",
            "sink.wait-for-continue.timeout-ms": 1000,
            "sink.max-retries": 0,
        }
        with sync.of("a", target_options=options).following() as seen:
            wait_until(lambda: seen.copied)
            line.cut()
            sync.source.execute("UPDATE a SET v = 7")
            wait_until(lambda: any("timed out" in notice for notice in seen.notices))
            line.mend()
            sync.wait_until_equal()

    assert seen.copied == ["a"]


@pytest.mark.parametrize("sink", ["postgres"], indirect=True)
@pytest.mark.long
def test_a_whole_cut_from_mysql_during_a_copy_ends_in_recovery(script, mariadb_source):
    sync = script("main").create("a", rows=60)
    with Switchboard(mariadb_source.server) as line:
        sync.of("a", settings=SLOWLY, source_options={"port": line.port, "connect.timeout": "1 s"})
        with sync.following() as seen:
            wait_until(lambda: seen.progress.get("a"))
            line.cut()
            sync.source.execute("UPDATE a SET v = 7")
            wait_until(lambda: any("stopped answering" in notice for notice in seen.notices))
            line.mend()
            sync.wait_until_equal()

    assert seen.copied == ["a"]


@pytest.mark.parametrize("sink", ["postgres"], indirect=True)
def test_a_cut_from_a_dimension_ends_in_recovery(script, mariadb_source):
    sync = script("main").create("a")
    sync.source.execute("CREATE TABLE d (id INT PRIMARY KEY, v INT); INSERT INTO d VALUES (1, 10), (9, 90)")
    with Switchboard(mariadb_source.server) as line:
        sync.write(
            mysql_catalog("dim", SimpleNamespace(server=line, name=mariadb_source.name))
            + """INSERT INTO a SELECT a.id, d.v FROM src.a
                 JOIN dim.d FOR SYSTEM_TIME AS OF PROCTIME() AS d ON d.id = a.id"""
        )
        with sync.following() as seen:
            wait_until(lambda: seen.copied)
            sync.source.execute("UPDATE d SET v = 11 WHERE id = 1; UPDATE a SET v = 0")
            wait_until(lambda: sync.rows("a", "id v") == [(1, 11)])
            line.go_silent()
            sync.source.execute("INSERT INTO a VALUES (9, 0)")
            wait_until(lambda: sync.rows("a", "id v") == [(1, 11), (9, 90)], timeout=25)

    assert (seen.copied, seen.events) == (["a"], [])


def test_an_idle_replication_stream_is_kept_and_a_cut_one_is_replaced(tmp_path, target):
    with (
        PostgresServer("wal_level=logical", "fsync=off") as server,
        Switchboard(server) as line,
        PostgresDatabase(server) as source,
    ):
        sync = Reading(tmp_path, source, target, binlog="true", endpoint=f"{HOST}:{line.port}")
        sync.create("id int PRIMARY KEY")
        with sync.following() as seen:
            wait_until(lambda: seen.copied)
            source.execute("INSERT INTO t VALUES (1)")
            sync.wait_until_equal()
            ((port, since),) = server.execute("SELECT client_port, now() FROM pg_stat_replication")
            wait_until(lambda: server.execute("SELECT now() - %s > '1.5 s'", [since])[0][0])
            assert not seen.notices

            line.go_silent(port)
            source.execute("INSERT INTO t VALUES (2)")
            sync.wait_until_equal()
            assert "stopped answering" in seen.notices[0]
            line.go_silent()
            source.execute("INSERT INTO t VALUES (3)")
            sync.wait_until_equal()

    assert seen.copied == ["t"]
