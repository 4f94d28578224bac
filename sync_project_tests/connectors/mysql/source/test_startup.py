import pytest

from harness.binlogs import log_end, next_second, purge_log

TABLE = "CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'old'), (2, 'old')"
OFFSET = "scan.startup.specific-offset"


def start(sync, mode, options=None):
    sync.write(source_options={"scan.startup.mode": mode, **(options or {})})


def ids(target, table="t"):
    return [id for (id,) in target.execute(f"SELECT id FROM {table} ORDER BY id")]


def test_a_snapshot_is_taken_once_and_not_followed(sync, source, target):
    source.execute(TABLE)
    start(sync, "snapshot")
    assert sync.settle() == ["t"]

    source.execute("INSERT INTO t VALUES (3, 'new')")

    assert (sync.once(), ids(target)) == ([], [1, 2])


def test_the_latest_offset_leaves_out_old_rows_but_not_those_of_a_later_table(sync, source, target):
    source.execute(TABLE)
    start(sync, "latest-offset")
    sync.once()
    assert ids(target) == []

    source.execute(
        """INSERT INTO t VALUES (3, 'new'); UPDATE t SET v = 'new' WHERE id = 2; DELETE FROM t WHERE id = 1;
           INSERT INTO t VALUES (4, 'new'); CREATE TABLE u LIKE t; INSERT INTO u VALUES (9, 'new')"""
    )

    assert (sync.once(), ids(target), ids(target, "u")) == (["u"], [2, 3, 4], [9])


@pytest.mark.parametrize("mode", ["earliest-offset", "file", "gtid-set", "timestamp"])
def test_a_start_in_the_past_gives_the_changes_since_and_is_used_only_once(sync, source, target, mode):
    source.execute(TABLE)
    if mode == "earliest-offset":
        purge_log(source.server)
        start(sync, mode)
    elif mode == "file":
        file, offset = log_end(source.server)
        start(sync, "specific-offset", {f"{OFFSET}.file": file, f"{OFFSET}.pos": offset})
    elif mode == "gtid-set":
        variable = "gtid_binlog_pos" if source.server.flavor == "mariadb" else "gtid_executed"
        ((gtids,),) = source.execute(f"SELECT @@global.{variable}")
        start(sync, "specific-offset", {f"{OFFSET}.gtid-set": gtids})
    else:
        start(sync, mode, {"scan.startup.timestamp-millis": next_second() * 1000})
    source.execute("INSERT INTO t VALUES (3, 'new'); FLUSH BINARY LOGS; UPDATE t SET v = 'new' WHERE id = 2")

    sync.once()
    assert ids(target) == [2, 3]

    source.execute("DELETE FROM t WHERE id = 3")
    assert (sync.once(), ids(target)) == ([], [2])


def test_a_start_behind_a_statement_with_raw_bytes_works(sync, source, target):
    source.execute(TABLE)
    source.connection.query(b"CREATE TABLE raw (b VARBINARY(2) DEFAULT _binary'\xff\xfe')")
    file, offset = log_end(source.server)
    start(sync, "specific-offset", {f"{OFFSET}.file": file, f"{OFFSET}.pos": offset})
    source.execute("INSERT INTO t VALUES (3, 'new')")

    sync.once()

    assert ids(target) == [3]


@pytest.mark.parametrize(
    "later",
    ["DO 0", "ALTER TABLE t ADD n INT DEFAULT 3; INSERT INTO t (id) VALUES (3)"],
    ids=["created", "altered"],
)
def test_the_earliest_offset_gives_all_of_a_table_that_is_younger(mariadb_sync, mariadb_source, later):
    purge_log(mariadb_source.server)
    mariadb_source.execute(f"{TABLE}; {later}")
    start(mariadb_sync, "earliest-offset")

    assert mariadb_sync.settle() == ["t"]


def test_rows_from_before_columns_swapped_places_are_not_mixed_up(mariadb_sync, mariadb_source):
    mariadb_source.execute("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)")
    purge_log(mariadb_source.server)
    mariadb_source.execute("INSERT INTO t VALUES (1, 2, 3); ALTER TABLE t MODIFY a INT AFTER b")
    start(mariadb_sync, "earliest-offset")

    assert mariadb_sync.settle() == ["t"]


def test_a_start_that_the_binlog_does_not_have_is_refused(sync, source):
    source.execute(TABLE)
    file, offset = log_end(source.server)
    unknown = (
        "0-77-999999" if source.server.flavor == "mariadb" else "00000000-0000-0000-0000-000000000077:1-5"
    )
    starts = [
        ({"file": "gone.000001", "pos": 4}, "no binlog position"),
        ({"file": file, "pos": offset + 1}, "no binlog position"),
        ({"file": file, "pos": offset - 31}, "not where a transaction starts"),
        ({"file": file, "pos": offset - 30}, "not where a transaction starts"),
        ({"gtid-set": unknown}, "does not continue"),
        ({"gtid-set": "nonsense"}, "not a GTID set"),
        ({"gtid-set": f"{unknown}:"}, "not a GTID set"),
    ]

    for options, message in starts:
        start(sync, "specific-offset", {f"{OFFSET}.{key}": value for key, value in options.items()})
        assert message in sync.attempt()["t"], options
