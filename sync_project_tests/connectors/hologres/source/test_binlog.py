import pytest

from harness.databases import PostgresDatabase
from sync_project.connectors.hologres.source import stream
from sync_project_tests.connectors.hologres.source.binlog_imitation import enable_binlog, imitate
from sync_project_tests.connectors.postgres.source.reading import Reading

KEYED = "id int PRIMARY KEY, v text"
METADATA = "catalog.table.metadata-columns"
CHANGES = "UPDATE t SET v = 'z' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (3, 'c')"


@pytest.fixture
def sync(tmp_path, target, monkeypatch):
    """`t` has two rows, of which the first is older than its binlog."""
    with PostgresDatabase(target.server) as source:
        guard = imitate(source, monkeypatch)
        sync = Reading(tmp_path, source, target, type="hologres", binlog="true")
        sync.create(KEYED)
        source.execute("INSERT INTO t VALUES (1, 'a')")
        enable_binlog(source, "t")
        source.execute("INSERT INTO t VALUES (2, 'b')")
        yield sync
        assert not guard.violations and not guard.count


def test_without_binlog_each_request_reads_the_table(sync):
    sync.write(binlog="false").settle()
    sync.source.execute(CHANGES)
    assert sync.settle() == ["t"]


def test_every_shard_is_followed_after_a_copy(sync):
    sync.write("INSERT INTO dst.t SELECT * FROM src.t /*+ OPTIONS('binlog' = 'true') */;", binlog="false")
    assert sync.settle() == ["t"]
    sync.source.execute(CHANGES)
    assert sync.work
    assert sync.settle() == []
    sync.source.execute(f"CREATE TABLE other ({KEYED})")
    enable_binlog(sync.source, "other")
    sync.source.execute("INSERT INTO other VALUES (1, 'a')")
    assert not sync.work
    with sync.following():
        sync.source.execute(
            "INSERT INTO t SELECT n, 'x' FROM generate_series(4, 99) AS n; DELETE FROM t WHERE id < 9"
        )
        sync.wait_until_equal()


def test_without_cdcmode_every_event_is_a_row_with_its_metadata(sync):
    sync.target.execute(
        "CREATE TABLE events (id int, v text, lsn bigint, kind bigint, us bigint, shard int, db text, name text)"
    )
    columns = "hg_binlog_lsn;hg_binlog_event_type;hg_binlog_timestamp_us;hg_shard_id;db_name;table_name"
    sync.write("INSERT INTO dst.events SELECT * FROM src.t;", cdcmode="false", **{METADATA: columns}).once()
    sync.source.execute(CHANGES)
    sync.once()
    logged = "SELECT id, v, hg_binlog_lsn, hg_binlog_event_type, hg_binlog_timestamp_us, hg_shard_id"
    expected = sync.source.execute(f"{logged}, current_database()::text, 't' FROM hologres.log_t ORDER BY 3")
    assert [row[3] for row in expected] == [5, 3, 7, 2, 5]
    assert sync.target.execute("SELECT * FROM events ORDER BY lsn") == expected
    assert sync.once(copy_again=True) == ["t"]
    assert sync.target.execute("SELECT * FROM events ORDER BY lsn") == expected


def test_without_cdcmode_a_key_that_events_share_is_an_error(sync):
    sync.write(cdcmode="false").once()
    sync.source.execute(CHANGES)
    assert "not unique" in sync.attempt()["t"]


@pytest.mark.parametrize(
    ("options", "ids"),
    [({"binlogStartupMode": "earliestOffset"}, [2, 4]), ({"startTime": "2001-01-01 08:00:00"}, [4])],
)
def test_a_stream_can_start_in_the_binlog(sync, options, ids):
    sync.source.execute("UPDATE hologres.log_t SET hg_binlog_timestamp_us = 1; INSERT INTO t VALUES (4, 'd')")
    sync.write(**options).once()
    assert sync.target.execute("SELECT id FROM t ORDER BY id") == [(id,) for id in ids]


def test_only_events_that_expire_unread_lead_to_a_new_copy(sync):
    sync.settle()
    sync.source.execute("DELETE FROM hologres.log_t; INSERT INTO t VALUES (3, 'c')")
    assert sync.settle() == []
    sync.source.execute("DELETE FROM t WHERE id = 2; DELETE FROM hologres.log_t")
    sync.target.execute(r"UPDATE _sync.checkpoints SET position = regexp_replace(position, '\d{10}\.', '1.')")
    assert sync.work
    assert sync.settle() == ["t"]


def test_a_table_made_anew_is_copied_again_once_it_has_a_binlog(sync):
    sync.settle()
    sync.source.execute(f"DROP TABLE t; CREATE TABLE t ({KEYED}); INSERT INTO t VALUES (7, 'g')")
    assert "has no binlog" in sync.attempt()["t"]
    enable_binlog(sync.source, "t")
    assert sync.settle() == ["t"]
    sync.source.execute(f"DROP TABLE t; CREATE TABLE t ({KEYED})")
    enable_binlog(sync.source, "t")
    assert sync.settle() == ["t"]


def test_an_update_that_is_logged_as_a_delete_and_an_insert_is_not_split(sync, monkeypatch):
    monkeypatch.setattr(stream, "_EVENTS_AT_ONCE", 0)
    sync.write().settle()
    sync.source.execute(
        """INSERT INTO t SELECT 2 * n, 'x' FROM generate_series(2, 1000) AS n;
           DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (2, 'z');
           DELETE FROM t WHERE id > 2; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (2, 'y')"""
    )
    last_events, read = [], stream.read_events

    def noting(*arguments):
        blocks = list(read(*arguments))
        last_events.extend(rows.to_pylist()[-1] for _, rows in blocks[-1:])
        return iter(blocks)

    monkeypatch.setattr(stream, "read_events", noting)
    assert sync.settle() == []
    assert len(last_events) > 1
    assert not [event for event in last_events if (event["id"], event["hg_binlog_event_type"]) == (2, 2)]
