"""MySQL's failover. One server plays both parts: it starts again under a new UUID, and is given a replica's log."""

import uuid
from contextlib import ExitStack

import pytest

from harness.binlogs import reset_log, restart
from harness.databases import MySqlDatabase, PostgresDatabase
from harness.servers import MySqlServer, chosen_flavors
from harness.syncing import Sync

PRIMARY = uuid.uuid4()
HISTORY = {
    1: "CREATE TABLE t (id INT PRIMARY KEY, v TEXT)",
    2: "CREATE TABLE bag (n INT)",
    3: "INSERT INTO t VALUES (1, 'a'), (2, 'b')",
    4: "INSERT INTO bag VALUES (4)",
    5: "INSERT INTO t VALUES (5, 'the gap')",
    6: "UPDATE t SET v = 'six' WHERE id = 1",
    7: "INSERT INTO bag VALUES (7)",
    8: "INSERT INTO bag VALUES (8)",
}
ROTATE = "FLUSH BINARY LOGS"
BOTH = ["bag", "t"]
# The primary's transactions are numbers, and the target has all but 5 and 8. The rest are the replica's own.
LOGS = {
    "level": ([1, 2, 3, 4, 6, 7], []),
    "ahead": ([1, 2, 3, ROTATE, 4, 5, ROTATE, 6, 7, 8, "UPDATE t SET v = 'promoted'"], []),
    "own table": ([1, 2, 3, "CREATE TABLE mysql.own (n INT)", 4, 6, 7, "DROP TABLE mysql.own"], []),
    "own row": ([1, 2, 3, 4, 6, "INSERT INTO t VALUES (9, 'own')", 7], []),
    "own row overwritten": ([1, 2, 3, 4, "UPDATE t SET v = 'own'", 6, 7], BOTH),
    "lagging": ([1, 2, 3, 4, 6, "INSERT INTO bag VALUES (9)"], BOTH),
    "gap purged": ([1, 2, 3, 4, 5, ROTATE, "PURGE BINARY LOGS TO 'binlog.000002'", 6, 7], BOTH),
    "no GTIDs": (
        [*(f"SET GLOBAL gtid_mode = {m}_PERMISSIVE" for m in ("ON", "OFF")), *HISTORY.values()],
        BOTH,
    ),
}


def play(source, log):
    for entry in log:
        if entry in HISTORY:
            source.execute(
                f"SET gtid_next = '{PRIMARY}:{entry}'; {HISTORY[entry]}; SET gtid_next = AUTOMATIC"
            )
        else:
            source.execute(entry)


@pytest.fixture(scope="module", params=[flavor for flavor in chosen_flavors() if flavor != "mariadb"])
def syncs(request, postgres_server, tmp_path_factory):
    """Syncs that have followed the primary, which is now gone."""
    with ExitStack() as stack:
        options = ["--gtid-mode=ON", "--enforce-gtid-consistency=ON"]
        server = stack.enter_context(MySqlServer(request.param, *options))
        source = stack.enter_context(MySqlDatabase(server))
        reset_log(server)
        targets = [stack.enter_context(PostgresDatabase(postgres_server)) for _ in range(len(LOGS) + 1)]
        syncs = [Sync(tmp_path_factory.mktemp("project"), source, target) for target in targets]
        for part in [1, 2, 3], [4, 6, 7]:
            play(source, part)
            for sync in syncs:
                sync.once()
        (server.folder / "data" / "auto.cnf").unlink()
        restart(source)
        yield syncs


@pytest.fixture
def sync(syncs):
    sync = syncs.pop()
    sync.source.execute(
        "DROP TABLE IF EXISTS t, bag; SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = ON"
    )
    reset_log(sync.source.server)
    return sync


@pytest.mark.parametrize(("log", "copied"), LOGS.values(), ids=LOGS)
def test_a_promoted_replica_is_copied_only_if_its_log_cannot_make_the_target_equal(sync, log, copied):
    play(sync.source, log)

    assert sync.settle() == copied

    sync.source.execute("INSERT INTO bag VALUES (10)")
    assert sync.settle() == []


def test_a_new_table_joins_after_gtids_were_added_that_no_log_has(sync):
    if sync.source.server.flavor == "5.7":
        pytest.skip("MySQL 5.7 cannot add to gtid_purged.")
    play(sync.source, [1, 2, 3, 4, 6, 7])
    sync.once()

    sync.source.execute(
        f"SET GLOBAL gtid_purged = '+{uuid.uuid4()}:1-9'; CREATE TABLE u (id INT PRIMARY KEY)"
    )

    assert sync.settle() == ["u"]
