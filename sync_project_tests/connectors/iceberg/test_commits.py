"""Crashes, rivals and growth, on the sink alone."""

import random
from contextlib import closing

import pyarrow as pa
import pytest

from harness.syncing import traffic
from harness.waiting import wait_until
from sync_project.connectors.iceberg.options import IcebergOptions
from sync_project.connectors.iceberg.sink import lease
from sync_project.connectors.iceberg.sink.session import Session
from sync_project.connectors.iceberg.sink.sink import IcebergSink
from sync_project.interfaces.records import CHECKPOINTS
from sync_project.model.destination import Destination, NetChanges, TableKind
from sync_project.model.errors import LeaseLostError
from sync_project.model.rows import Rows
from sync_project.model.schema import Column, TableName, TableSchema
from sync_project.model.types import DataType, Kind
from sync_project_tests.connectors.iceberg import adapter

NAME = TableName("sink", "t")


@pytest.fixture
def lake(request):
    with adapter.IcebergSink(request) as lake:
        yield lake


def worker(lake):
    sink = IcebergSink("dst", IcebergOptions.model_validate({"warehouse": str(lake.folder)}), "sink", ())
    assert sink.lease.acquire("sync", "a worker")
    assert sink.lease.claim([NAME]) == {}
    return closing(sink)


def rows(ids, value=0):
    return Rows(pa.table({"id": pa.array(ids, pa.int64()), "v": pa.repeat(value, len(ids))}))


def published(sink, *chunks, key=("id",), properties=""):
    layout = TableSchema(tuple(Column(name, DataType(Kind.BIGINT)) for name in ("id", "v")), key)
    options = (("table.properties", properties),)
    stage, into = (
        Destination("task", NAME, layout, layout, "stage_task_1", kind, options=options)
        for kind in (TableKind.STAGE, TableKind.MIRROR)
    )
    sink.create_stage(stage)
    for chunk in chunks:
        sink.load(stage, [rows(chunk)])
    with sink.transaction():
        sink.publish(stage, into, None)
    return into


def paths(lake):
    return {task.file.file_path for task in lake.table("t").scan().plan_files()}


def test_a_stale_workers_commit_fails(lake, monkeypatch):
    with worker(lake) as stale:
        into = published(stale, [1])
        monkeypatch.setattr(lease, "SILENCE_SECONDS", -1)
        with pytest.raises(LeaseLostError), stale.transaction():
            stale.write(into, NetChanges.of(rows([2])))
            with worker(lake):
                pass

    assert lake.rows("t", ["id"]) == [(1,)]
    assert len(list(lake.folder.glob("sink/t/data/*"))) == 1


@pytest.mark.parametrize("table_is_written", [False, True])
def test_a_crash_around_the_tables_commit_loses_and_doubles_nothing(lake, monkeypatch, table_is_written):
    def crash(session, *change):
        if table_is_written:
            make(session, *change)
        raise SystemExit

    make = Session._make
    with worker(lake) as first, monkeypatch.context() as patch:
        into = published(first, [1], key=())
        patch.setattr(Session, "_make", crash)
        with pytest.raises(SystemExit), first.transaction():
            first.write(into, NetChanges.of(rows([1]), fresh=True))
            first.records.write(CHECKPOINTS, [{"id": "c", "position": "later"}])
        assert (len(lake.rows("t", ["id"])), first.count(into)) == (1 + table_is_written, 2)

    with worker(lake) as second:
        assert second.records.read(CHECKPOINTS, ["position"]) == [("later",)]
    assert (lake.rows("t", ["id"]), len(lake.table("t").snapshots())) == ([(1,), (1,)], 2)


def test_a_change_that_another_engine_has_overtaken_asks_for_a_new_copy(sync, monkeypatch):
    def overtaken(session, *change):
        monkeypatch.undo()
        sync.target.execute("UPDATE t SET v = v")
        return session._make(*change)

    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1)")
    sync.once()
    sync.source.execute("UPDATE t SET v = 2")
    monkeypatch.setattr(Session, "_make", overtaken)

    assert (sync.settle(), sync.settle()) == (["t"], [])


def test_a_stage_is_written_once_and_a_change_rewrites_one_file(lake):
    with worker(lake) as sink:
        into = published(sink, range(100), range(100, 200), range(200, 300))
        before = paths(lake)
        assert len(before) == len(list(lake.folder.glob("sink/t/data/*"))) == 3
        sink.write(into, NetChanges.of(rows([150, 151], 1)))

    assert (len(before & paths(lake)), len(paths(lake))) == (2, 3)


def test_following_does_not_pile_up_files(lake):
    pick, wanted = random.Random(1), {0: 0}
    with worker(lake) as sink:
        limits = "history.expire.max-snapshot-age-ms=0;write.metadata.previous-versions-max=2"
        into = published(sink, [0], properties=limits)
        lake.table("t").manage_snapshots().create_tag(
            first := lake.table("t").snapshots()[0].snapshot_id, "first"
        ).commit()
        for n in range(1, 30):
            ids = [n, *[pick.randrange(n)] * (n % 5 == 0)]
            sink.write(into, NetChanges.of(rows(ids, n)))
            wanted |= dict.fromkeys(ids, n)

    assert sorted(lake.rows("t", ["id", "v"])) == sorted(wanted.items())
    assert lake.table("t").scan(snapshot_id=first).to_arrow().to_pylist() == [{"id": 0, "v": 0}]
    assert sum(path.is_file() for path in lake.folder.rglob("*")) < 50


@pytest.mark.long
def test_kills_cost_no_copy_of_keyless_tables_cascades_or_histories(sync):
    def commits():
        return sync.target.table("keyless").metadata.last_sequence_number

    sync.source.execute(
        """CREATE TABLE parent (id INT PRIMARY KEY); CREATE TABLE keyless (v INT);
           CREATE TABLE child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE);
           CREATE TABLE counter (id INT PRIMARY KEY, n INT); INSERT INTO counter VALUES (1, -1)"""
    )
    mirrors = "".join(f"CREATE TABLE {name} AS TABLE src.{name};" for name in ("parent", "child", "keyless"))
    sync.write(f"{mirrors} CREATE TABLE versions WITH ('sink.mode' = 'history') AS TABLE src.counter").once()
    change = """INSERT INTO parent VALUES ({0}); INSERT INTO child VALUES ({0}, {0});
                INSERT INTO keyless VALUES (1), (1);
                DELETE FROM parent WHERE id = {0} - 9; DELETE FROM keyless LIMIT 1; UPDATE counter SET n = n + 1"""
    with traffic(sync.source, change.format):
        for _ in range(5):
            before = commits()
            with sync.process():  # The kill lands between the commits of one batch's tables.
                wait_until(lambda before=before: commits() > before)

    assert sync.settle("parent", "child", "keyless") == []
    ((last,),) = sync.source.execute("SELECT n FROM counter")
    assert sorted(sync.target.rows("versions", ["n"])) == [(n,) for n in range(-1, last + 1)]
    stored = sync.target.lake.load_table(("_sync", "sink")).scan().to_arrow().to_pylist()
    assert "Copied again" not in str(stored)
