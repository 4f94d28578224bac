import datetime
from contextlib import ExitStack

import pytest

from harness.comparing import difference
from harness.databases import MySqlDatabase
from harness.servers import MySqlServer
from harness.syncing import mysql_catalog
from harness.waiting import wait_until
from sync_project.interfaces.reports import Selection
from sync_project.model.errors import SyncError
from sync_project.operations.check import check

MERGE = r"CREATE TABLE u AS TABLE src.`u\d+`"


@pytest.fixture
def sync(mariadb_sync):
    mariadb_sync.source.execute(
        """CREATE TABLE u1 (id INT PRIMARY KEY, v INT, f BOOL); CREATE TABLE u2 LIKE u1; CREATE TABLE u2_bak LIKE u1;
           INSERT INTO u1 VALUES (1, 10, 0), (2, 11, 1); INSERT INTO u2 VALUES (1, 20, 1)"""
    )
    return mariadb_sync.write(MERGE)


def unequal(sync, *shards):
    return [
        found
        for shard in shards
        if (found := difference(sync.source, sync.target, shard, "u", f"_table_name = '{shard}'"))
    ]


def settle(sync, *shards):
    copied = sync.once()
    assert unequal(sync, *(shards or ("u1", "u2"))) == []
    return [partition.rpartition(".")[2] for partition in copied]


def test_shards_merge_under_a_key_that_starts_with_their_names(sync):
    assert settle(sync) == ["u1", "u2"]
    sync.source.execute("UPDATE u1 SET id = 7 WHERE id = 1; UPDATE u2 SET f = 5; DELETE FROM u1 WHERE id = 2")

    assert settle(sync) == []
    assert list(sync.columns("u")) == ["_db_name", "_table_name", "id", "v", "f"]
    assert sync.statuses[0].schema.key == ("_db_name", "_table_name", "id")
    assert sync.target.execute("SELECT count(*) FROM u") == [(2,)]


def test_the_table_has_the_union_of_columns_in_the_narrowest_types(sync):
    sync.source.execute(
        """ALTER TABLE u1 ADD a FLOAT DEFAULT 0.1, ADD d DATE DEFAULT '2020-01-01', ADD b BIT(2) DEFAULT 2;
           ALTER TABLE u2 ADD a DOUBLE, ADD d DATETIME, ADD b BIT(9);
           ALTER TABLE u2 MODIFY v DECIMAL(4,2), MODIFY id BIGINT UNSIGNED"""
    )
    sync.once()
    sync.source.execute("INSERT INTO u1 (id) VALUES (3)")
    sync.once()

    assert {name: kind for name, kind in sync.columns("u").items() if name in ["id", "v", "a", "b"]} == {
        "id": "numeric(20,0)",
        "v": "numeric(12,2)",
        "a": "double precision",
        "b": "bit(9)",
    }
    assert unequal(sync, "u1", "u2") == []


def test_shards_migrate_one_at_a_time_with_no_new_copy(sync):
    settle(sync)
    for change in [
        "ADD tag VARCHAR({n}) DEFAULT '{n}'",
        "CHANGE v w BIGINT",
        "CHANGE w tag2 BIGINT, DROP f",
        "ADD f VARCHAR(4) DEFAULT 'anew'",
    ]:
        for n in (2, 1):
            sync.source.execute(f"ALTER TABLE u{n} {change.format(n=n)}")
            sync.source.execute("INSERT INTO u1 (id) SELECT max(id) + 1 FROM u1")
            assert settle(sync) == []

    assert sorted(sync.columns("u")) == ["_db_name", "_table_name", "f", "id", "tag", "tag2"]


@pytest.mark.parametrize(
    ("change", "named"),
    [("MODIFY v VARCHAR(9)", "column v"), ("DROP PRIMARY KEY, ADD PRIMARY KEY (v)", "keys")],
)
def test_a_shard_that_cannot_merge_is_named_and_waits_only_until_the_others_follow(sync, change, named):
    settle(sync)
    sync.source.execute(f"ALTER TABLE u1 {change}; INSERT INTO u2 VALUES (2, 21, 0)")

    (note,) = sync.attempt().values()
    assert all(word in note for word in (".u1", ".u2", named))
    assert named in str(check(sync.plan).problems[0])
    assert unequal(sync, "u2") == []
    sync.source.execute(f"ALTER TABLE u2 {change}")
    settle(sync)


def test_what_happens_to_one_shard_leaves_the_others_rows_alone(sync):
    settle(sync)
    untouched = "SELECT ctid::text, xmin::text FROM u WHERE _table_name = 'u2'"
    before = sync.target.execute(untouched)
    sync.source.execute("TRUNCATE u1; INSERT INTO u1 VALUES (5, 5, 0)")
    assert settle(sync) == []
    selection = Selection(("dst", sync.target.name, "u"), f"{sync.source.name}.u1")
    assert sync.once(copy_again=True, only=frozenset([selection])) == [selection.partition]
    sync.source.execute("DROP TABLE u1")
    sync.write(MERGE, {"schema.change.behavior": "evolve"}).once()

    assert sync.target.execute(untouched) == before
    assert sync.target.execute("SELECT count(*) FROM u") == [(1,)]


def test_a_database_pattern_merges_tables_of_one_name_and_new_databases_join_live(sync):
    base = sync.source.name
    sync.write(
        f"CREATE DATABASE {sync.target.name} AS DATABASE src.`{base}(_[0-9])?` EXCLUDING TABLE '.*_bak'"
    )
    rows = "SELECT _db_name, count(*) FROM u1 GROUP BY 1 ORDER BY 1"
    with sync.following() as seen:
        wait_until(lambda: len(seen.copied) == 2)
        sync.source.execute(
            f"CREATE DATABASE {base}_1; CREATE TABLE {base}_1.u1 (PRIMARY KEY (id)) AS SELECT * FROM u2"
        )
        wait_until(lambda: sync.target.execute(rows) == [(base, 2), (f"{base}_1", 1)])
    sync.source.execute(f"DROP DATABASE {base}_1")

    assert sync.once() == []
    assert sync.target.execute(rows) == [(base, 2), (f"{base}_1", 1)]


def test_a_pattern_that_matches_nothing_lists_near_names(sync):
    with pytest.raises(SyncError, match=r"no table that matches .*`u2_bak`"):
        sync.write("CREATE TABLE u AS TABLE src.`U[0-9]_bak`").once()


def test_a_table_whose_name_looks_like_a_pattern_is_that_table(sync):
    sync.source.execute("CREATE TABLE `u.` LIKE u1")
    sync.write("CREATE TABLE u AS TABLE src.`u.`").once()

    assert list(sync.columns("u")) == ["id", "v", "f"]


def test_a_plain_table_can_become_a_logical_one_and_back(sync):
    sync.write("CREATE TABLE u AS TABLE src.u1").once()
    assert settle(sync.write(MERGE)) == ["u1", "u2"]
    assert sync.target.execute("SELECT count(*) FROM u") == [(3,)]
    sync.write("CREATE TABLE u AS TABLE src.u2").once()
    assert sync.target.execute("SELECT * FROM u") == [(1, 20, True)]


def test_shards_on_several_servers_merge_and_one_that_is_down_holds_up_no_other(sync):
    with MySqlServer() as server, ExitStack() as stack:
        far = stack.enter_context(MySqlDatabase(server))
        far.execute("CREATE TABLE u1 (id INT PRIMARY KEY, v BIGINT); INSERT INTO u1 VALUES (1, 30)")
        databases = f"({sync.source.name}|{far.name})"
        sync.write(mysql_catalog("src2", far) + f"CREATE TABLE u AS TABLE `src2?`.`{databases}`.u1")

        def sums():
            return sync.target.execute("SELECT _catalog_name, sum(v) FROM u GROUP BY 1 ORDER BY 1")

        with sync.following() as seen:
            wait_until(lambda: len(seen.copied) == 2)
            server.stop()
            sync.source.execute("UPDATE u1 SET v = 1")
            wait_until(lambda: sums() == [("src", 2), ("src2", 30)])
            server.start()
            server.execute(f"UPDATE {far.name}.u1 SET v = 31")
            wait_until(lambda: sums() == [("src", 2), ("src2", 31)])
        server.stop()
        sync.source.execute("UPDATE u1 SET v = 2")
        with pytest.raises(SyncError, match="src2"):
            sync.once()
        server.start()

    assert sorted(seen.copied) == [f"src.{sync.source.name}.u1", f"src2.{far.name}.u1"]
    assert sums() == [("src", 4), ("src2", 31)]


def test_metadata_columns_tell_where_and_when_a_row_was_written(sync):
    metadata = {"catalog.table.metadata-columns": "op_ts; table_name;DATABASE_NAME;op_type"}
    sync.write("CREATE TABLE u AS TABLE src.u1", {"sink.soft-delete": "true"}, metadata).once()
    sync.source.execute(
        """SET timestamp = 100; INSERT INTO u1 (id) VALUES (3), (4), (5);
           SET timestamp = 200; DELETE FROM u1 WHERE id = 4; UPDATE u1 SET v = 0 WHERE id = 2;
           SET timestamp = 300, binlog_row_image = MINIMAL; UPDATE u1 SET v = 1 WHERE id = 5"""
    )

    assert sync.once() == []
    rows = sync.target.execute("SELECT op_ts, op_type, table_name, database_name FROM u ORDER BY id")
    assert [(time, kind) for time, kind, *_ in rows] == [
        (datetime.datetime.fromtimestamp(seconds, datetime.UTC), kind)
        for seconds, kind in [(0, "+I"), (200, "+U"), (100, "+I"), (200, "-D"), (300, "+U")]
    ]
    assert {row[2:] for row in rows} == {("u1", sync.source.name)}


def test_two_syncs_of_one_server_do_not_collide_and_a_given_server_id_is_used(tmp_path, sync):
    other = type(sync)(tmp_path, sync.source, sync.target, "other")
    other.write("CREATE TABLE o AS TABLE src.u1", {"server-id": "6000-6003"})
    dumps = "SELECT id FROM information_schema.processlist WHERE command = 'Binlog Dump'"
    with sync.following() as first, other.following() as second:
        wait_until(lambda: first.copied and second.copied)
        sync.source.execute("DELETE FROM u1")
        wait_until(
            lambda: sync.target.execute("SELECT (SELECT count(*) FROM o), count(*) FROM u") == [(0, 1)]
        )
        assert len(sync.source.execute(dumps)) >= 2

    assert first.notices == second.notices == []
    with pytest.raises(SyncError, match="the server's own"):
        other.write("CREATE TABLE o AS TABLE src.u1", {"server-id": "1"}).once()


def test_column_names_match_in_any_letter_case(sync):
    sync.source.execute("ALTER TABLE u2 CHANGE id ID INT, CHANGE v V INT")
    sync.once()
    sync.source.execute(
        "ALTER TABLE u1 ADD tag INT DEFAULT 1; ALTER TABLE u2 ADD Tag INT DEFAULT 2; UPDATE u2 SET V = 0"
    )
    sync.once()

    assert sync.target.execute("SELECT id, v, tag FROM u ORDER BY _table_name, id") == [
        (1, 10, 1),
        (2, 11, 1),
        (1, 0, 2),
    ]
    assert len(sync.columns("u")) == 6


def test_a_late_shard_whose_name_differs_only_in_case_is_refused(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute("CREATE TABLE Users (id INT PRIMARY KEY); INSERT INTO Users VALUES (1)")
    script = f"CREATE DATABASE {sync.target.name} AS DATABASE src.`{source.name}.*`"
    sync.write(script, {"sink.lower-case-names": "true"}).once()
    source.execute("CREATE TABLE users (id INT PRIMARY KEY); INSERT INTO users VALUES (2), (3)")

    assert "is already fed from" in sync.attempt()[f"{source.name}.users"]
    assert sync.target.execute("SELECT id FROM users") == [(1,)]
