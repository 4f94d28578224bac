"""'sink.mirror-indexes'."""

from harness.waiting import wait_until
from sync_project.cli.check import check_plan

ON = {"sink.mirror-indexes": "true"}
# Too long for a B-tree, even when compressed.
LONG = "(SELECT GROUP_CONCAT(SHA2(seq, 512) SEPARATOR '') FROM seq_1_to_100)"


def indexes(sync, table="t"):
    """Ours that are valid, by their definitions."""
    rows = sync.target.execute(
        """SELECT split_part(pg_get_indexdef(indexrelid), ' USING ', 2), indexrelid FROM pg_index
           WHERE indrelid = to_regclass(%s) AND indisvalid AND indexrelid::regclass::text ~ '_sync_index_'""",
        [table],
    )
    return dict(rows)


def test_indexes_follow_the_source_and_refuse_no_row(mariadb_sync, capsys):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        """CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(9), body TEXT, raw BLOB, pin INT, UNIQUE (a),
             KEY ab (a, b), KEY (body(9)), KEY (raw(9)), KEY (pin), FULLTEXT words (body))"""
    )
    rules = {"columns.exclude": r"t\.pin", "sink.soft-delete": "true"}
    sync.write(settings=rules).once()
    assert not indexes(sync)
    sync.target.execute("CREATE INDEX theirs ON t (id, a)")

    assert sync.write(settings=rules | ON).once() == []
    first = indexes(sync)
    assert set(first) == {"btree (a)", "btree (a, b)", "spgist (body)", "hash (raw)"}
    assert check_plan(sync.plan)
    said = capsys.readouterr().out
    assert "index ab: a, b" in said and "index pin: skipped, since the target lacks pin" in said
    assert "index words: skipped, since it is a FULLTEXT index" in said

    source.execute(
        f"""INSERT INTO t VALUES (1, 1, 'x', {LONG}, {LONG}, 1); ALTER TABLE t CHANGE a c INT;
            DELETE FROM t; INSERT INTO t (id, c, body, raw) VALUES (2, 1, {LONG}, {LONG}); DROP INDEX raw ON t"""
    )
    assert sync.once() == [] and not sync.seen.notices
    assert indexes(sync) == {old.replace("(a", "(c"): id for old, id in first.items() if "raw" not in old}

    source.execute(f"ALTER TABLE t DROP KEY ab, MODIFY b TEXT, ADD KEY (c, b(9)); UPDATE t SET b = {LONG}")
    sync.once()
    assert set(indexes(sync)) == {"btree (c)", "spgist (body)"}
    assert sync.verify() == [] and sync.target.execute("SELECT to_regclass('theirs')") != [(None,)]


def test_rows_arrive_while_an_index_waits_and_a_broken_build_is_redone(mariadb_sync):
    sync, source, target = mariadb_sync, mariadb_sync.source, mariadb_sync.target
    source.execute("CREATE TABLE t (id INT PRIMARY KEY, a INT); CREATE TABLE u LIKE t")
    sync.write(settings=ON).once()
    building = "FROM pg_stat_progress_create_index WHERE datname = current_database() AND phase ~ 'old snap'"
    with sync.following() as seen, target.server.connect(target.name) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        source.execute("CREATE INDEX a ON t (a)")
        wait_until(lambda: target.execute(f"SELECT pid {building}"))
        source.execute("INSERT INTO t VALUES (1, 1); INSERT INTO u VALUES (1, 1)")
        sync.wait_until_equal()
        target.execute(f"SELECT pg_terminate_backend(pid) {building}")
        wait_until(lambda: any("left for later" in notice for notice in seen.notices))
    assert not indexes(sync)
    assert sync.once() == [] and list(indexes(sync)) == ["btree (a)"]
    assert target.execute("SELECT count(*) FROM pg_indexes WHERE tablename = 't'") == [(2,)]


def test_shards_histories_and_partitions_get_indexes(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        """CREATE TABLE s1 (id INT PRIMARY KEY, A INT, b INT, UNIQUE (A)); CREATE TABLE s2 LIKE s1;
           CREATE INDEX b ON s2 (b); INSERT INTO s1 VALUES (1, 1, 1); INSERT INTO s2 VALUES (1, 1, 1)"""
    )
    sync.write(
        f"""CREATE TABLE t AS TABLE src.{source.name}.`s[0-9]`;
            CREATE TABLE h WITH ('sink.mode' = 'history', 'sink.lower-case-names' = 'true')
              AS TABLE src.{source.name}.s1;
            CREATE TABLE o AS TABLE src.{source.name}.s1 /*+ OPTIONS('scan.startup.mode' = 'snapshot') */;
            CREATE TABLE p PARTITIONED BY (b) AS TABLE src.{source.name}.s1;""",
        settings=ON,
    ).once()
    assert set(indexes(sync)) == {'btree ("A")', "btree (b)"}
    assert (list(indexes(sync, "h")), list(indexes(sync, "p"))) == (["btree (a)"], ['btree ("A")'])
    assert list(indexes(sync, "o")) == ['btree ("A")']
    source.execute("DROP INDEX A ON s1; DROP INDEX b ON s2")
    assert sync.once() == [] and not sync.seen.notices
    assert (list(indexes(sync)), indexes(sync, "h"), indexes(sync, "p")) == (['btree ("A")'], {}, {})
