"""Histories: the versions that changes give, and what the options and keys of a table allow."""

import random
from itertools import pairwise

import pyarrow as pa
import pytest

from sync_project.engine.materialize.history import versions
from sync_project.engine.materialize.mirror.columns import HISTORY_COLUMNS
from sync_project.engine.stream.batch_size import BatchSize
from sync_project.model.rows import Rows
from sync_project.model.schema import Column, TableSchema
from sync_project.model.status import Version
from sync_project.model.types import DataType, Kind

HISTORY = {"sink.mode": "history"}
SCHEMA = TableSchema(
    (*(Column(name, DataType(Kind.BIGINT)) for name in ("id", "v")), *HISTORY_COLUMNS),
    ("id", "_version"),
    volatile=tuple(column.name for column in HISTORY_COLUMNS),
)


def random_log(choose):
    """Row images, each id's values at the end of the transactions that changed it, and the last rows."""
    rows, images, wanted = {}, [], {id: [] for id in range(4)}
    for commit in range(30):
        before = dict(rows)
        for id in choose.choices(range(4), k=choose.randint(1, 4)):
            existed = id in rows
            images += [(commit, id, rows.pop(id), False)] if existed else []
            if not existed or choose.random() < 0.7:
                rows[id] = choose.choice([None, 1, 2])
                images.append((commit, id, rows[id], True))
        for id in (id for id in rows if id not in before or before[id] != rows[id]):
            wanted[id].append(rows[id])
    return images, wanted, rows


@pytest.mark.parametrize("seed", range(20))
def test_versions_follow_transactions_however_they_are_batched(seed):
    choose = random.Random(seed)
    images, wanted, current = random_log(choose)
    table, last = [], Version()
    for start, end in pairwise([0, *sorted(choose.sample(range(1, 30), 12)), 30]):
        commits, ids, values, after = zip(
            *(image for image in images if start <= image[0] < end), strict=True
        )
        numbers, times = versions.numbered(pa.array(commits), pa.array(commits), last, None)
        rows = Rows(pa.table({"id": ids, "v": pa.array(values, pa.int64())}))
        found = versions.from_images(rows, pa.array(after), numbers, times, SCHEMA, last.number)
        last, ends = Version(numbers[-1].as_py(), times[-1].as_py()), found.ends["_valid_to"].to_pylist()
        for id, time in zip(found.ended["id"].to_pylist(), ends, strict=True):
            (live,) = (row for row in table if row["id"] == id and row["_valid_to"] is None)
            live["_valid_to"] = time
        table += found.added.table.to_pylist()
    table.sort(key=lambda row: row["_version"])
    assert {id: [row["v"] for row in table if row["id"] == id] for id in wanted} == wanted
    assert {row["id"]: row["v"] for row in table if row["_valid_to"] is None} == current


def test_partial_images_and_shards_get_versions_with_the_times_of_their_commits(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    for name in ("t1", "t2"):
        source.execute(
            f"CREATE TABLE {name} (id INT PRIMARY KEY, a INT, b INT); INSERT INTO {name} VALUES (1, 0, 0)"
        )
    sync.write("CREATE TABLE h AS TABLE src.`t[0-9]`;", HISTORY).once()
    source.execute(
        """SET binlog_row_image = MINIMAL, timestamp = 2100000000;
           BEGIN; UPDATE t1 SET a = 1; UPDATE t1 SET b = 1; COMMIT;
           SET timestamp = 2100000060; UPDATE t1 SET id = 2; DELETE FROM t2"""
    )
    assert sync.once() == [] and sync.verify() == []
    found = sync.target.execute(
        """SELECT _table_name, id, a, b, extract(epoch FROM _valid_to) - 2100000000 FROM h
           ORDER BY _table_name, _version"""
    )
    assert found == [("t1", 1, 0, 0, 0), ("t1", 1, 1, 1, 60), ("t1", 2, 1, 1, None), ("t2", 1, 0, 0, 60)]


def test_old_versions_survive_a_new_key_and_are_never_given_up_silently(mariadb_sync):
    sync, source, query = mariadb_sync, mariadb_sync.source, "SELECT id, n FROM t ORDER BY _version"
    source.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL); INSERT INTO t VALUES (1, 1)")
    sync.once()
    sync.write(settings=HISTORY).once()
    source.execute("UPDATE t SET n = 2; ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, n)")
    assert sync.once() == ["t"]
    assert sync.target.execute(query) == [(1, 1), (1, 2)]
    assert "keeps old versions" in sync.write().attempt()["t"]
    source.execute("ALTER TABLE t ADD k INT NOT NULL DEFAULT 1, DROP PRIMARY KEY, ADD PRIMARY KEY (k)")
    assert "Rename the table" in sync.write(settings=HISTORY).attempt()["t"]
    assert sync.target.execute(query) == [(1, 1), (1, 2)]
    sync.target.execute("ALTER TABLE t RENAME TO earlier")
    assert sync.once() == ["t"]
    source.execute("ALTER TABLE t DROP PRIMARY KEY")
    assert "has no key" in sync.attempt()["t"]


@pytest.mark.parametrize(
    ("change", "settings", "goal", "copied"),
    [
        ("DO 0", {}, {"copy_again": True}, ["t"]),
        ("DO 0", {"columns.hash": "t.mail", "columns.hash.salt": "pepper"}, {}, []),
        ("SET binlog_format = STATEMENT; UPDATE t SET v = v", {}, {}, ["t"]),
        ("ALTER TABLE t MODIFY mail VARCHAR(2)", {}, {}, ["t"]),
    ],
)
def test_the_versions_that_wait_in_the_log_are_kept(mariadb_sync, change, settings, goal, copied):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT, mail TEXT); INSERT INTO t VALUES (1, 0, 'a')")
    sync.write(settings=HISTORY).once()
    source.execute("UPDATE t SET v = v + 1; " * 100 + change)
    assert sync.write(settings=HISTORY | settings).once(**goal) == copied
    assert sync.target.execute("SELECT v FROM t ORDER BY _version") == [(v,) for v in range(101)]
    assert sync.verify() == []


def test_a_column_that_takes_the_name_of_a_dropped_one_costs_no_old_value(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (1, 1, 2)")
    sync.write(settings=HISTORY).once()
    source.execute("UPDATE t SET a = 3; ALTER TABLE t DROP a; ALTER TABLE t CHANGE b a INT")
    sync.once()
    assert sync.target.execute("SELECT a, b FROM t ORDER BY _version") == [(1, 2), (3, 2), (2, None)]


def test_shards_that_are_copied_again_for_a_new_name_and_type_keep_their_old_values(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    for name in ("t1", "t2"):
        source.execute(
            f"""CREATE TABLE {name} (id INT PRIMARY KEY, a INT, day DATE);
                INSERT INTO {name} VALUES (1, 1, '2024-02-29')"""
        )
    sync.write("CREATE TABLE h AS TABLE src.`t[0-9]`;", HISTORY).once()
    for name in ("t1", "t2"):
        source.execute(
            f"UPDATE {name} SET a = 2, day = NULL; ALTER TABLE {name} CHANGE a b TINYINT, MODIFY day INT"
        )
    sync.once()
    source.execute("CREATE TABLE t3 LIKE t1; INSERT INTO t3 VALUES (1, 3, 7)")
    sync.once()
    first = "SELECT a, day FROM h WHERE _version = 1 ORDER BY _table_name"
    assert sync.target.execute(first) == [(1, "2024-02-29"), (1, "2024-02-29"), (None, "7")]
    assert sync.verify() == []


def test_batches_get_their_size_back_at_the_fault_or_when_it_does_not_come_again():
    size = BatchSize()
    assert [(size.narrow(1000), size.of(1000)) for _ in range(3)] == [(True, 31), (True, 1), (False, 1000)]
    assert not any(size.count_batch() for _ in range(100))
    size.narrow(1000)
    assert sum(size.count_batch() for _ in range(100)) == 1 and size.of(1000) == 1000
