"""One address that comes to lead to another MariaDB server."""

from contextlib import ExitStack

import pytest

from harness.binlogs import log_end, next_second, reconnect, reset_log
from harness.databases import MySqlDatabase
from harness.servers import CDC_PASSWORD, CDC_USER, HOST, MySqlServer
from harness.waiting import wait_until
from sync_project.connectors.mysql.source.binlog import dump
from sync_project.model.errors import SyncError
from sync_project_tests.support.switchboard import Switchboard

TABLES = """CREATE TABLE t (id INT PRIMARY KEY, v TEXT); CREATE TABLE bag (n INT);
            INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO bag VALUES (1)"""


@pytest.fixture(scope="module")
def pair():
    with ExitStack() as stack:
        yield [stack.enter_context(MySqlServer("mariadb", "--log-slave-updates")) for _ in range(2)]


@pytest.fixture
def servers(pair):
    for id, server in enumerate(pair, 1):
        server.execute(
            f"STOP SLAVE; RESET SLAVE ALL; RESET MASTER; SET GLOBAL gtid_slave_pos = '', server_id = {id}"
        )
    return pair


@pytest.fixture
def source(servers):
    with Switchboard(servers[0]) as address, MySqlDatabase(address) as database:
        yield database


def replicate(replica, primary):
    ((gtids,),) = replica.execute("SELECT @@gtid_binlog_pos")
    replica.execute(
        """SET GLOBAL gtid_slave_pos = %s; CHANGE MASTER TO master_host = %s, master_port = %s, master_user = %s,
           master_password = %s, master_use_gtid = slave_pos; START SLAVE""",
        [gtids, HOST, primary.port, CDC_USER, CDC_PASSWORD],
    )


def catch_up(replica, primary):
    ((gtids,),) = primary.execute("SELECT @@gtid_binlog_pos")
    assert replica.execute("SELECT MASTER_GTID_WAIT(%s, 20)", [gtids]) == [(0,)]


def switch(source, server):
    server.execute(f"STOP SLAVE; SET sql_log_bin = 0; CREATE DATABASE IF NOT EXISTS {source.name}")
    source.server.lead_to(server)
    reconnect(source)


def test_a_promoted_replica_is_followed_with_no_copy_and_so_is_the_way_back(sync, source, servers):
    first, second = servers
    replicate(second, first)
    source.execute(f"{TABLES}; SET gtid_domain_id = 5; INSERT INTO bag VALUES (2)")
    second.execute("FLUSH BINARY LOGS; FLUSH BINARY LOGS")
    sync.once()
    source.execute("INSERT INTO bag VALUES (3); ALTER TABLE t ADD n INT DEFAULT 3")
    catch_up(second, first)

    switch(source, second)
    source.execute("INSERT INTO bag VALUES (4)")
    assert sync.settle() == []

    replicate(first, second)
    with sync.following() as seen:
        source.execute("INSERT INTO bag VALUES (5)")
        sync.wait_until_equal()
        catch_up(first, second)
        switch(source, first)
        source.execute("INSERT INTO bag VALUES (6)")
        sync.wait_until_equal()
    assert seen.copied == []


def test_an_xa_transaction_that_commits_after_a_failover_is_mended(sync, source, servers):
    first, second = servers
    replicate(second, first)
    source.execute(TABLES)
    sync.once()
    first.execute(f"USE {source.name}; XA START 'x'; DELETE FROM t WHERE id = 1; XA END 'x'; XA PREPARE 'x'")
    try:
        sync.once()
        catch_up(second, first)
        switch(source, second)
        second.execute("XA COMMIT 'x'")
    finally:
        first.execute("XA ROLLBACK 'x'")

    assert sync.settle() == []


def test_a_replica_that_lacks_what_the_target_has_is_copied(sync, source, servers):
    first, second = servers
    replicate(second, first)
    source.execute(TABLES)
    catch_up(second, first)
    second.execute("STOP SLAVE")
    source.execute("INSERT INTO t VALUES (3, 'lost')")
    sync.once()

    switch(source, second)
    source.execute("INSERT INTO t VALUES (4, 'd'); INSERT INTO t VALUES (5, 'e')")

    assert sync.settle() == ["bag", "t"]


@pytest.mark.parametrize(
    ("own", "copied"),
    [
        ("INSERT INTO {}.t VALUES (9, 'own')", ["bag", "t"]),
        ("INSERT INTO {}.t VALUES (9, 'own'); FLUSH BINARY LOGS", ["bag", "t"]),
        ("CREATE USER {}", []),
    ],
)
def test_what_a_replica_wrote_by_itself_is_not_missed(sync, source, servers, own, copied):
    first, second = servers
    replicate(second, first)
    source.execute(TABLES)
    catch_up(second, first)
    second.execute(own.format(source.name))
    source.execute("INSERT INTO bag VALUES (2); INSERT INTO bag VALUES (3)")
    sync.once()
    catch_up(second, first)

    switch(source, second)

    assert sync.settle() == copied


def test_an_unrelated_server_with_the_same_id_and_file_is_copied(sync, source, servers):
    first, second = servers
    source.execute(TABLES)
    second.execute(f"SET GLOBAL server_id = 1; CREATE DATABASE {source.name}; USE {source.name}; {TABLES}")
    next_second()
    for server in servers:
        reset_log(server)
    source.execute("INSERT INTO t VALUES (3, 'c')")
    second.execute(f"INSERT INTO {source.name}.t VALUES (4, 'd')")
    sync.once()

    switch(source, second)

    assert sync.settle() == ["bag", "t"]
    assert log_end(first)[0] == log_end(second)[0]


@pytest.mark.parametrize("server_id", [1, 2])
@pytest.mark.parametrize("contents", ["nothing", "empty tables"])
def test_an_empty_server_is_refused_until_the_right_one_is_back(sync, source, servers, server_id, contents):
    first, second = servers
    source.execute(TABLES)
    sync.once()
    second.execute(f"SET GLOBAL server_id = {server_id}")
    switch(source, second)
    source.execute(
        f"DROP DATABASE {source.name}"
        if contents == "nothing"
        else "CREATE TABLE t (id INT PRIMARY KEY, v TEXT); CREATE TABLE bag (n INT)"
    )

    with pytest.raises(SyncError, match="different server"):
        sync.once()

    switch(source, first)
    source.execute("INSERT INTO bag VALUES (2)")
    assert sync.settle() == []


def test_resync_accepts_an_empty_server(sync, source, servers):
    source.execute(TABLES)
    sync.once()
    switch(source, servers[1])
    source.execute(f"{TABLES}; DELETE FROM t; DELETE FROM bag")

    assert sync.once(copy_again=True) == ["bag", "t"]

    source.execute("INSERT INTO bag VALUES (2)")
    assert sync.settle() == []


def test_a_connection_that_goes_silent_is_replaced(sync, source, monkeypatch):
    monkeypatch.setattr(dump, "SILENCE_SECONDS", 3)
    source.execute(TABLES)
    with sync.following() as seen:
        sync.wait_until_equal()
        wait_until(lambda: "Binlog Dump" in str(source.execute("SHOW PROCESSLIST")))
        source.execute("INSERT INTO bag VALUES (2)")
        sync.wait_until_equal()
        source.server.go_silent()
        source.execute("INSERT INTO bag VALUES (3)")
        sync.wait_until_equal()

    assert sorted(seen.copied) == ["bag", "t"]
    assert "gone silent" in seen.notices[0]
