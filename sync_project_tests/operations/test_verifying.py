import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.syncing import numbers, traffic, unlogged
from harness.waiting import wait_until
from sync_project.engine.compare import examination, recounter
from sync_project.engine.compare.repair import repairs_for
from sync_project.operations.verify import verifier
from sync_project.operations.verify.verifier import verify_sync

TABLE = f"CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t SELECT n, 0 FROM {numbers(1000)}"


def churn(n):
    """A counter, a row that flips, a queue, and moving keys."""
    return f"""UPDATE t SET n = n + 1 WHERE id IN (1, {100 + n % 800}); UPDATE t SET n = 1 - n WHERE id = 2;
               INSERT INTO t VALUES ({2000 + n}, 0); DELETE FROM t WHERE id = {1997 + n}"""


@pytest.fixture
def synced(mariadb_sync, monkeypatch):
    monkeypatch.setattr(verifier, "START_SECONDS", 0)
    mariadb_sync.source.execute(TABLE)
    mariadb_sync.once()
    return mariadb_sync


@pytest.mark.long_on_mysql
def test_traffic_raises_no_alarm_hides_no_difference_and_goes_on_beside_a_repair(sync):
    sync.source.execute(TABLE)
    sync.write(source_options={"server-id": "5401"}).once()
    with sync.following() as seen, traffic(sync.source, churn) as done:
        wait_until(lambda: len(done) > 20)
        assert [sync.verify(), sync.verify()] == [[], []]
        sync.target.execute(
            "DELETE FROM t WHERE id = 7; UPDATE t SET n = -1 WHERE id = 8; INSERT INTO t VALUES (-1)"
        )
        assert sync.verify() == ["missing: id = 7", "extra: id = -1", "different: id = 8 (in n)"]
        assert sync.repair() == []

    assert (seen.copied, seen.notices, sync.settle()) == ([], [], [])
    assert [(sync.statuses[0].rows,)] == sync.target.execute("SELECT count(*) FROM t")


def test_a_repair_writes_no_other_row(synced):
    synced.target.execute("UPDATE t SET n = NULL WHERE id = 5")
    versions = set(synced.target.execute("SELECT id, xmin::text FROM t"))

    assert synced.repair() == []
    assert [id for id, _ in set(synced.target.execute("SELECT id, xmin::text FROM t")) - versions] == [5]


def test_a_repair_takes_fewer_rows_at_a_time_if_they_are_large(synced):
    synced.source.execute("ALTER TABLE t ADD v LONGTEXT; UPDATE t SET v = REPEAT('x', 3000000) WHERE id < 6")
    synced.once()
    synced.target.execute("UPDATE t SET v = '' WHERE id < 6")
    (verdict,) = verify_sync(synced.plan)

    assert [len(repair.keys) for repair in repairs_for(verdict)] == [2, 2, 2]


def test_with_nothing_running_rows_with_changes_waiting_do_not_pass(synced):
    synced.source.execute("UPDATE t SET n = 1 WHERE id = 5")
    (verdict,) = verify_sync(synced.plan)
    assert "not running" in str(verdict) and synced.verify() == ["different: id = 5 (in n)"]
    assert synced.target.execute("SELECT sum(n) FROM t") == [(0,)]

    synced.target.execute("DELETE FROM t WHERE id = 7")
    synced.write(settings={"schedule.cron": "@daily"})
    assert synced.verify() == ["missing: id = 7", "different: id = 5 (in n)"]


def test_with_nothing_running_traffic_leaves_the_answer_open_and_a_repair_settles_it(synced):
    with traffic(synced.source, churn) as done:
        wait_until(lambda: len(done) > 20)
        (verdict,) = verify_sync(synced.plan)
        assert synced.repair() == []

    assert verdict.undecided and not verdict.passed and "Equal" not in str(verdict)


def test_rows_with_no_key_or_another_key_are_mended_by_a_new_copy(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute(
        """CREATE TABLE bag (v INT); INSERT INTO bag VALUES (1), (1), (2);
           CREATE TABLE t (id INT PRIMARY KEY, code INT NOT NULL); INSERT INTO t VALUES (1, 10)"""
    )
    sync.write(
        """CREATE TABLE bag AS TABLE src.bag;
           CREATE TABLE t (PRIMARY KEY (code) NOT ENFORCED) AS TABLE src.t ADD COLUMN twice AS id * 2"""
    ).once()
    sync.target.execute("DELETE FROM bag; INSERT INTO bag VALUES (1), (2), (2); UPDATE t SET twice = 3")
    assert sync.verify() == ["missing: v = 1", "extra: v = 2", "different: code = 10 (in twice)"]

    assert (sync.repair(), sorted(sync.seen.copied)) == ([], ["bag", "t"])


def test_a_key_that_does_not_find_its_own_row_is_neither_passed_nor_deleted(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute(
        """CREATE TABLE t (id VARCHAR(5) CHARSET cp932 PRIMARY KEY, n INT);
           INSERT INTO t VALUES (_cp932 x'8790', 1), (_cp932 x'ED40', 2), ('あ', 3)"""
    )
    sync.once()
    sync.target.execute("UPDATE t SET id = 'い' WHERE n = 3")
    assert (sync.repair(), sync.seen.copied) == ([], [])

    sync.target.execute("DELETE FROM t WHERE n = 1; UPDATE t SET n = 0 WHERE n = 2")
    assert sync.verify() == ["missing: id = '≒'", "different: id = '纊' (in n)"]
    assert (sync.repair(), sync.target.execute("SELECT sum(n) FROM t")) == ([], [(6,)])


def test_too_many_differences_are_counted_and_mended_by_a_new_copy(synced, monkeypatch):
    monkeypatch.setattr(examination, "MOST_DIFFERENCES", 300)
    synced.target.execute("TRUNCATE t")
    (verdict,) = verify_sync(synced.plan)
    assert str(verdict) == "Of 1,000 rows: 300 missing. Up to 700 more may differ."

    assert (synced.repair(), synced.seen.copied) == ([], ["t"])


@pytest.mark.parametrize(
    ("side", "damage", "cause"),
    [
        ("target", "DROP TABLE t", "gone"),
        ("target", "ALTER TABLE t DROP n", "does not exist"),
        ("source", unlogged("ALTER TABLE t ADD more INT DEFAULT 1"), "other columns"),
    ],
)
def test_a_table_that_cannot_be_compared_fails_and_is_copied_again(synced, side, damage, cause):
    getattr(synced, side).execute(damage)
    (fault,) = synced.verify()
    assert cause in fault

    assert (synced.repair(), synced.differences()) == ([], [])


def test_altered_values_kept_columns_and_the_spelling_of_json_are_no_differences(sync):
    sync.source.execute(
        r"""SET sql_mode = 'ALLOW_INVALID_DATES';
            CREATE TABLE t (id ENUM('b', 'a') PRIMARY KEY, s TEXT, d DATE, j JSON, old INT);
            INSERT INTO t VALUES ('a', 'x\0y', '2023-02-30', '{"b": 1e30, "a": [1.50, -0.0, "\\u0000é"]}', 1)"""
    )
    sync.once()
    sync.source.execute("ALTER TABLE t DROP old")
    sync.once()
    assert sync.verify() == []

    sync.target.execute(
        "UPDATE t SET j = replace(j::text, '1.5', '1.6')::jsonb"
        if sync.columns("t")["j"] == "jsonb"
        else "UPDATE t SET j = ''"
    )
    assert sync.verify() == ["different: id = 'a' (in j)"]
    assert (sync.repair(), sync.seen.copied) == ([], [])


def test_a_count_that_outlasts_its_start_takes_in_the_rows_that_came_meanwhile(mariadb_sync, monkeypatch):
    sync, counted, may_end = mariadb_sync, threading.Event(), threading.Event()

    def slow_count(*arguments, count=recounter._count):
        rows = count(*arguments)
        counted.set()
        may_end.wait(30)
        return rows

    monkeypatch.setattr(recounter, "_count", slow_count)
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
    sync.once()
    sync.target.execute("DELETE FROM t WHERE id = 1")
    with sync.following(), ThreadPoolExecutor(1) as pool:
        repair = pool.submit(sync.repair)
        assert counted.wait(30)
        sync.source.execute("INSERT INTO t VALUES (4)")
        sync.wait_until_equal()
        may_end.set()
        assert repair.result() == []
    sync.once()
    assert [status.rows for status in sync.statuses] == [4]
