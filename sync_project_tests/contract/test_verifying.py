"""Verification and repair, on every sink."""

from harness.syncing import numbers, unlogged
from harness.waiting import wait_until
from sync_project_tests.contract.driving import needs

ROWS = "VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)"
TABLE = f"CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(5), n INT); INSERT INTO t {ROWS}"
DRIFT = (
    "INSERT INTO {0} VALUES (4, 'd', 4); DELETE FROM {0} WHERE id = 1; UPDATE {0} SET v = 'B' WHERE id = 2"
)
FAULTS = ["missing: id = 4", "extra: id = 1", "different: id = 2 (in v)"]


def test_rows_that_differ_are_named_and_mended_without_a_new_copy(sync):
    sync.source.execute(TABLE)
    sync.once()
    sync.source.execute(unlogged(DRIFT.format("t")))
    assert sync.verify() == FAULTS

    assert (sync.repair(), sync.seen.copied, sync.differences()) == ([], [], [])


def test_each_shard_is_compared_with_its_own_rows(sync):
    sync.source.execute(f"{TABLE}; CREATE TABLE u LIKE t; INSERT INTO u {ROWS}; ALTER TABLE u ADD more INT")
    sync.write("CREATE TABLE merged AS TABLE src.`[tu]`").once()
    sync.source.execute(unlogged(DRIFT.format("t")))
    sync.target.execute("INSERT INTO merged (_db_name, _table_name, id) VALUES ('x', 'y', 9)")
    assert sync.verify() == [*FAULTS, "extra: _db_name = 'x', _table_name = 'y', id = 9"]

    assert (sync.repair(), sync.seen.copied) == ([], [])
    assert [row[1] for row in sync.rows("merged", "_table_name id")] == [2, 3, 4, 1, 2, 3]


@needs("soft-delete")
def test_marked_rows_count_as_gone_and_a_repair_marks_rows(sync):
    sync.source.execute(TABLE)
    sync.write(settings={"sink.soft-delete": "true"}).once()
    sync.source.execute("DELETE FROM t WHERE id = 3")
    sync.once()
    sync.source.execute(unlogged(DRIFT.format("t")))
    assert sync.verify() == FAULTS

    assert sync.repair() == []
    assert [bool(at) for _, at in sync.rows("t", "id _deleted_at")] == [True, False, True, False]


@needs("inserts")
def test_an_insert_answers_only_for_the_rows_that_it_wrote(sync):
    sync.source.execute(TABLE)
    sync.target.execute("CREATE TABLE r (id INT PRIMARY KEY, v CHAR(6), n INT, seen TIMESTAMP NULL)")
    sync.target.execute("INSERT INTO r VALUES (3, 'their', 0, NULL), (9, 'their', 0, NULL)")
    sync.insert("INSERT INTO r SELECT id, v, n * 2, LOCALTIMESTAMP FROM src.t WHERE id <> 3").once()
    assert sync.verify() == []
    sync.source.execute(unlogged(DRIFT.format("t")))
    assert sync.verify() == FAULTS

    assert (sync.repair(), sync.seen.copied) == ([], [])
    assert sync.rows("r", "id n") == [(2, 4), (3, 0), (4, 8), (9, 0)]


def test_a_zero_date_in_a_key_arrives_and_is_compared(sync):
    sync.source.execute(
        """SET sql_mode = ''; CREATE TABLE t (d DATE, m TIMESTAMP DEFAULT 0, v INT, PRIMARY KEY (d, m));
           INSERT INTO t VALUES (0, 0, 1), (0, '2024-01-01', 2), ('2024-01-01', 0, 3)"""
    )
    sync.once()
    sync.source.execute("UPDATE t SET v = 4 WHERE v = 1; DELETE FROM t WHERE v = 2")
    assert (sync.once(), sync.rows("t", "v"), sync.verify()) == ([], [(3,), (4,)], [])

    sync.source.execute(unlogged("UPDATE t SET v = 5 WHERE v = 4"))
    assert sync.verify() == ["different: d = '0000-00-00', m = '0000-00-00' (in v)"]
    assert (sync.repair(), sync.rows("t", "v")) == ([], [(3,), (5,)])


def test_the_rolling_comparison_goes_through_ranges_of_any_key_and_mends_them(sync):
    sync.source.execute(
        f"""SET sql_mode = ''; CREATE TABLE t (d DATE, s VARCHAR(5), i INT, v INT, PRIMARY KEY (d, s, i));
            INSERT INTO t SELECT if(n < 12, '0000-00-00', '2024-02-29'), concat('it''s', n % 2), n, n
            FROM {numbers(30)}"""
    )
    often = {"verify.interval": "1 s", "verify.budget": "100%", "scan.incremental.snapshot.chunk.size": 7}
    sync.write(settings=often).once()
    sync.source.execute(unlogged("DELETE FROM t WHERE i IN (0, 17, 29); UPDATE t SET v = -1 WHERE i = 13"))

    events = []

    def is_proven():
        assert sync.once() == []
        events.extend(sync.seen.events)
        return sync.statuses[0].audit.equal_at

    wait_until(is_proven)
    assert sum(event.startswith("A comparison found") for event in events) == 3  # one for each range
    assert sync.verify() == []
