from contextlib import ExitStack

import pytest

from harness.binlogs import log_end
from harness.servers import mysql_rows

TABLES = """CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT); CREATE TABLE bag (n INT);
            INSERT INTO t VALUES (1, 'a'), (2, 'b')"""
LARGEST_PACKET = 0xFFFFFF


@pytest.fixture
def prepare(source):
    """Prepares an XA transaction on a connection of its own. Returns a function that decides it."""
    with ExitStack() as stack:
        undecided = {}

        def prepare(xid, statements):
            connection = undecided[xid] = stack.enter_context(source.server.connect(source.name))
            mysql_rows(connection, f"XA START {xid}; {statements}; XA END {xid}; XA PREPARE {xid}")
            return lambda verdict: mysql_rows(undecided.pop(xid), f"XA {verdict} {xid}")

        yield prepare
        for xid, connection in undecided.items():
            mysql_rows(connection, f"XA ROLLBACK {xid}")


def test_xa_transactions_arrive_once_when_they_commit_across_runs_and_rotations(sync, source, prepare):
    source.execute(TABLES)
    sync.once()
    first = prepare("'First', 'it''s', 7", "INSERT INTO t VALUES (3, 'c'); INSERT INTO bag VALUES (1)")
    source.execute("INSERT INTO bag VALUES (2); FLUSH BINARY LOGS")
    second = prepare("X'00ff'", "DELETE FROM t WHERE id = 1; INSERT INTO bag VALUES (3)")
    third = prepare("'third'", "UPDATE t SET v = 'x' WHERE id = 2; INSERT INTO bag VALUES (4)")
    source.execute("XA START 'one'; INSERT INTO bag VALUES (5); XA END 'one'; XA COMMIT 'one' ONE PHASE")
    assert sync.settle() == []

    third("COMMIT")
    second("ROLLBACK")
    source.execute("UPDATE t SET v = 'y' WHERE id = 2; FLUSH BINARY LOGS")
    assert sync.settle() == []

    first("COMMIT")
    again = prepare("'third'", "INSERT INTO bag VALUES (6)")
    assert sync.settle() == []

    again("COMMIT")
    assert sync.settle() == []


@pytest.mark.parametrize("verdict", ["COMMIT", "ROLLBACK"])
def test_an_xa_transaction_prepared_before_the_first_copy_ends_as_decided(sync, source, prepare, verdict):
    source.execute(TABLES)
    decide = prepare("'early'", "INSERT INTO t VALUES (3, 'c'); INSERT INTO bag VALUES (1)")
    sync.settle()

    decide(verdict)

    # A table with no key is mended by a copy.
    assert sync.settle() == (["bag"] if verdict == "COMMIT" else [])


@pytest.mark.parametrize(
    "setting", ["sql_mode = ''", "sql_mode = 'ANSI_QUOTES'", "sql_quote_show_create = 0"]
)
def test_rows_rolled_back_to_a_savepoint_stay_out_unless_myisam_has_them(sync, source, setting):
    source.execute(f"{TABLES}; CREATE TABLE m (id INT PRIMARY KEY) ENGINE=MyISAM")
    sync.once()

    source.execute(
        f"""SET {setting};
            BEGIN; INSERT INTO bag VALUES (1); SAVEPOINT `a ``b"; c`; INSERT INTO bag VALUES (2);
            SAVEPOINT Inner1; INSERT INTO m VALUES (1); DELETE FROM t; ROLLBACK TO INNER1;
            INSERT INTO bag VALUES (3); ROLLBACK TO `a ``b"; c`; INSERT INTO bag VALUES (4);
            SAVEPOINT é; INSERT INTO bag VALUES (5); SAVEPOINT é; INSERT INTO bag VALUES (6);
            ROLLBACK TO É; INSERT INTO bag VALUES (7); ROLLBACK TO é; COMMIT;
            BEGIN; SAVEPOINT s; INSERT INTO bag VALUES (8); INSERT INTO m VALUES (2); ROLLBACK TO s;
            INSERT INTO bag VALUES (9); COMMIT;
            BEGIN; INSERT INTO bag VALUES (10); INSERT INTO m VALUES (3); ROLLBACK"""
        if source.server.flavor == "mariadb"
        # With GTIDs, MySQL allows a write to MyISAM only ahead of those to InnoDB.
        else f"""SET {setting};
            BEGIN; INSERT INTO m VALUES (1); INSERT INTO bag VALUES (1); SAVEPOINT `a ``b"; c`;
            INSERT INTO bag VALUES (2); SAVEPOINT Inner1; DELETE FROM t; ROLLBACK TO INNER1;
            ROLLBACK TO `a ``b"; c`; SAVEPOINT é; INSERT INTO bag VALUES (5); SAVEPOINT é;
            INSERT INTO bag VALUES (6); ROLLBACK TO É; COMMIT;
            BEGIN; SAVEPOINT s; INSERT INTO m VALUES (2); INSERT INTO bag VALUES (8); ROLLBACK TO s;
            INSERT INTO bag VALUES (9); COMMIT;
            BEGIN; INSERT INTO m VALUES (3); INSERT INTO bag VALUES (10); ROLLBACK"""
    )

    assert sync.settle() == []


def test_savepoints_that_differ_only_in_accents_are_one(sync, source):
    source.execute(f"{TABLES}; CREATE TABLE m (id INT PRIMARY KEY) ENGINE=MyISAM")
    sync.once()

    source.execute(
        """BEGIN; INSERT INTO m VALUES (1); INSERT INTO bag VALUES (1); SAVEPOINT e; INSERT INTO bag VALUES (2);
           SAVEPOINT é; INSERT INTO bag VALUES (3); ROLLBACK TO e; COMMIT"""
    )

    assert sync.settle() == []


def test_the_rows_that_a_failed_statement_left_in_myisam_arrive(sync, source):
    source.execute("CREATE TABLE m (id INT PRIMARY KEY) ENGINE=MyISAM; INSERT INTO m VALUES (3)")
    sync.once()

    with pytest.raises(Exception, match="1062"):
        source.execute("INSERT INTO m VALUES (1), (2), (3), (4)")

    assert sync.settle() == []
    assert source.execute("SELECT COUNT(*) FROM m") == [(3,)]


def test_a_table_made_from_a_query_is_the_only_one_copied(sync, source):
    if source.server.flavor == "5.7":
        pytest.skip("With GTIDs, MySQL 5.7 refuses CREATE TABLE ... SELECT.")
    source.execute(TABLES)
    with sync.following() as seen:
        sync.wait_until_equal()
        source.execute(
            """CREATE TABLE made (PRIMARY KEY (id)) SELECT * FROM t; INSERT INTO made VALUES (3, 'c');
               CREATE TABLE IF NOT EXISTS t SELECT * FROM made; INSERT INTO bag VALUES (1)"""
        )
        sync.wait_until_equal()

    assert sorted(seen.copied) == ["bag", "made", "t"]


def test_a_temporary_table_that_hides_a_synced_one_changes_nothing(sync, source):
    source.execute(TABLES)
    sync.once()

    source.execute(
        """CREATE TEMPORARY TABLE t (n INT); INSERT INTO t VALUES (7); INSERT INTO bag SELECT n FROM t;
           ALTER TABLE t ADD m INT; TRUNCATE t; DROP TABLE t;
           BEGIN; INSERT INTO bag VALUES (8); COMMIT; CREATE TEMPORARY TABLE t (n INT); DROP TEMPORARY TABLE t"""
    )

    assert sync.settle() == []


@pytest.mark.parametrize("statement", ["TRUNCATE t", "ALTER TABLE t DROP v", "ALTER TABLE t RENAME u"])
def test_ddl_logged_for_a_temporary_table_is_not_applied_to_its_namesake(sync, source, statement):
    source.execute(TABLES)
    sync.once()

    with source.server.connect(source.name) as other:
        mysql_rows(
            other, f"SET binlog_format = STATEMENT; CREATE TEMPORARY TABLE t (n INT, v INT); {statement}"
        )

    assert "bag" not in sync.settle()


def test_events_that_fill_a_packet_exactly_or_need_several_arrive_whole(mariadb_sync, target):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute("CREATE TABLE t (id INT PRIMARY KEY, v LONGBLOB)")
    sync.once()
    start = log_end(source.server)
    source.execute("INSERT INTO t VALUES (0, '')")
    events = source.execute("SHOW BINLOG EVENTS IN %s FROM %s", start)
    (overhead,) = (event[4] - event[1] for event in events if event[2].startswith("Write_rows"))
    exact = LARGEST_PACKET - 1 - overhead  # a status byte comes first

    for id, size in enumerate([exact - 1, exact, exact + 1, exact + LARGEST_PACKET], 1):
        source.execute(f"INSERT INTO t VALUES ({id}, RPAD('', {size}, MD5({id})))")

    assert sync.once() == []
    digests = "SELECT id, MD5(v) FROM t ORDER BY id"
    assert target.execute(digests) == source.execute(digests)
