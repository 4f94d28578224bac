"""What happens to one server and its binlog. The server is this module's own, and has no GTID mode."""

from contextlib import closing

import pytest

from harness.binlogs import log_end, next_second, purge_log, reset_log, restart
from harness.databases import MySqlDatabase
from harness.servers import MySqlServer, chosen_flavors
from harness.syncing import numbers, unlogged
from sync_project_tests.connectors.mysql.source.conftest import LogProbe, connect

TABLE = "CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b')"
GROW = f"INSERT INTO t SELECT n + 10, REPEAT('x', 100) FROM {numbers(100)}"


@pytest.fixture(
    scope="module",
    params=[pytest.param(f, marks=[] if f == "mariadb" else pytest.mark.long) for f in chosen_flavors()],
)
def own_server(request):
    with MySqlServer(request.param, "--lower-case-table-names=1") as server:
        yield server


@pytest.fixture
def source(own_server):
    with MySqlDatabase(own_server) as database:
        yield database


def prepare_and_leave(source, statement):
    source.server.execute(f"USE {source.name}; XA START 'x'; {statement}; XA END 'x'; XA PREPARE 'x'")


def test_names_in_any_case_mean_one_table_where_the_server_folds_them(sync, source):
    source.execute("CREATE TABLE Orders (id INT PRIMARY KEY); INSERT INTO ORDERS VALUES (1)")
    assert sync.settle() == ["orders"]

    source.execute(
        f"""TRUNCATE ORDERS; ALTER TABLE {source.name.upper()}.OrDeRs ADD Total INT;
            USE {source.name.upper()}; ALTER TABLE Orders ADD n INT; INSERT INTO Orders VALUES (2, 3, 4)"""
    )

    assert sync.settle() == []


def test_a_purge_costs_a_copy_only_if_it_takes_the_checkpoint(sync, source):
    source.execute(TABLE)
    sync.once()
    source.execute("FLUSH BINARY LOGS")
    sync.once()
    source.execute("PURGE BINARY LOGS TO %s", [log_end(source.server)[0]])
    assert sync.settle() == []

    source.execute("DELETE FROM t")
    purge_log(source.server)

    assert sync.settle() == ["t"]
    assert "purged or reset" in sync.seen.events[0]


@pytest.mark.parametrize("since", ["DELETE FROM t WHERE id = 1", GROW], ids=["shorter", "regrown"])
@pytest.mark.parametrize("rotations", [0, 1])
def test_a_reset_under_a_following_run_is_noticed(sync, source, since, rotations):
    reset_log(source.server)
    source.execute("FLUSH BINARY LOGS;" * rotations + TABLE)
    next_second()
    with sync.following() as seen:
        sync.wait_until_equal()
        reset_log(source.server)
        source.execute("FLUSH BINARY LOGS;" * rotations + since)
        sync.wait_until_equal()

    assert seen.copied == ["t", "t"]


def test_a_reset_log_that_has_regrown_to_the_checkpoint_is_not_trusted(sync, source):
    source.execute(TABLE)
    reset_log(source.server)
    source.execute("INSERT INTO t VALUES (3, 'c')")
    sync.once()
    checkpoint = log_end(source.server)
    next_second()

    reset_log(source.server)
    source.execute("INSERT INTO t VALUES (4, 'd')")
    assert log_end(source.server) == checkpoint
    source.execute(GROW)

    assert sync.settle() == ["t"]


@pytest.mark.parametrize("damage", ["value", "length", "header", "missing file"])
def test_a_damaged_binlog_leads_to_a_new_copy(sync, source, damage):
    source.execute(f"FLUSH BINARY LOGS; {TABLE}")
    sync.once()
    if damage == "missing file":
        source.execute("FLUSH BINARY LOGS")
    file, offset = log_end(source.server)
    source.execute("INSERT INTO t VALUES (3, 'intact')")
    if damage != "length":
        source.execute("FLUSH BINARY LOGS")
    path = source.server.folder / "data" / file
    place = {"value": path.read_bytes().rindex(b"intact"), "length": offset + 11, "header": 0}.get(damage)

    if place is None:
        path.unlink()
    else:
        with path.open("r+b") as log:
            log.seek(place)
            log.write(b"\x07")

    try:
        assert sync.settle() == ["t"]
        source.execute("DELETE FROM t WHERE id = 1")
        assert sync.settle() == []
    finally:
        reset_log(source.server)


def test_a_prepared_transaction_outlives_a_crash_of_the_server(sync, source):
    source.execute(f"{TABLE}; CREATE TABLE bag (n INT)")
    with sync.following() as seen:
        sync.wait_until_equal()
        prepare_and_leave(source, "INSERT INTO bag VALUES (1)")
        source.execute("INSERT INTO bag VALUES (2)")
        sync.wait_until_equal()
        restart(source, kill=True)
    source.execute("INSERT INTO t VALUES (3, 'c')")
    try:
        assert sync.settle() == []
    finally:
        source.execute("XA COMMIT 'x'")

    assert sync.settle() == []
    assert sorted(seen.copied) == ["bag", "t"]


def test_a_prepared_transaction_whose_start_is_purged_is_mended_when_it_commits(sync, source):
    source.execute(TABLE)
    sync.once()
    prepare_and_leave(source, "DELETE FROM t WHERE id = 1")
    try:
        source.server.execute("FLUSH BINARY LOGS")
        sync.once()
        source.server.execute("PURGE BINARY LOGS TO %s", [log_end(source.server)[0]])
        assert sync.once() == []
    finally:
        source.execute("XA COMMIT 'x'")

    assert sync.settle() == []


def test_a_row_that_a_crash_lost_while_the_sync_was_stopped_is_mended(sync, source):
    source.execute(TABLE)
    sync.once()
    source.execute(unlogged("DELETE FROM t WHERE id = 1"))
    restart(source, kill=True)

    assert sync.settle() == []


def test_only_a_crash_raises_a_doubt_and_only_once(source):
    source.execute(TABLE)
    with closing(connect(source)) as connected:
        log = LogProbe(connected, source, "t")

    def doubted():
        with closing(connect(source)) as connected:
            return log.read_on(connected)[1]

    source.execute("FLUSH BINARY LOGS")
    restart(source)
    assert doubted() == []
    restart(source, kill=True)
    source.execute("FLUSH BINARY LOGS")
    assert doubted() == ["t"]
    assert doubted() == []
