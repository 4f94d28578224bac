from harness.syncing import numbers, traffic
from harness.waiting import wait_until
from sync_project.interfaces.reports import Selection


def test_others_keep_streaming_and_readers_see_the_old_rows_until_a_new_copy_is_whole(mariadb_sync):
    sync, source, target = mariadb_sync, mariadb_sync.source, mariadb_sync.target
    source.execute("CREATE TABLE big (id INT PRIMARY KEY, v DECIMAL(5,1)); CREATE TABLE small LIKE big")
    source.execute(f"INSERT INTO big SELECT n, 0.6 FROM {numbers(1000)}")
    sync.once()
    sync.write(settings={"scan.incremental.snapshot.chunk.size": 50, "scan.snapshot.rows-per-second": 400})
    seen_rows = []

    def published():
        seen_rows.extend(target.execute("SELECT sum(v), (SELECT count(*) FROM small) FROM big"))
        return seen_rows[-1][0] == 1000

    with sync.following() as seen, traffic(source, lambda n: f"INSERT INTO small VALUES ({n}, 0)"):
        source.execute("ALTER TABLE big MODIFY v INT")
        wait_until(published)

    assert {total for total, _ in seen_rows} == {600, 1000}
    assert len({count for total, count in seen_rows if total == 600}) > 3
    assert seen.copied == ["big"]
    assert "Copying again" in sync.state("SELECT event FROM _sync.history ORDER BY at")[0][0]
    assert sync.settle() == []


def test_a_cause_that_recurs_backs_off_and_says_what_to_fix(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    statement = "SET binlog_format = 'STATEMENT'; INSERT INTO t VALUES ({})".format
    with sync.following() as seen, traffic(source, statement):
        ((note,),) = wait_until(lambda: sync.state("SELECT note FROM _sync.units WHERE phase = 'parked'"))

    assert "binlog_format=ROW" in note
    assert len(seen.copied) <= 4
    assert sync.settle() == ["t"]


def test_a_large_table_is_parked_until_a_resync(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
    sync.write(settings={"scan.recopy.max-rows": 2}).once()
    source.execute("ALTER TABLE t MODIFY id TEXT, DROP PRIMARY KEY")

    assert "sync-project resync" in sync.attempt()["t"]
    assert sync.once(copy_again=True, only=frozenset([Selection(("dst", sync.target.name, "t"))])) == ["t"]
    assert sync.differences() == []


def test_a_row_that_does_not_fit_parks_its_table_whole_and_the_table_rejoins_by_itself(mariadb_sync):
    sync, source, target = mariadb_sync, mariadb_sync.source, mariadb_sync.target
    source.execute("CREATE TABLE bad (id INT PRIMARY KEY, v TEXT); CREATE TABLE good LIKE bad")
    sync.once()
    target.execute("ALTER TABLE bad ADD CHECK (v <> 'no')")
    with sync.following():
        source.execute(
            "INSERT INTO bad VALUES (1, 'a\\nb'), (2, 'c\\nd\\n'), (77, 'no');INSERT INTO good VALUES (1, '')"
        )
        ((note,),) = wait_until(lambda: sync.state("SELECT note FROM _sync.units WHERE phase = 'parked'"))
        sync.wait_until_equal("good")
        assert "77" in note
        assert "id = 77" in sync.state("SELECT event FROM _sync.history ORDER BY at")[0][0]
        assert target.execute("SELECT * FROM bad") == []

        source.execute("DELETE FROM bad WHERE id = 77")
        sync.wait_until_equal()


def test_a_lost_grant_parks_one_table_until_it_is_back(mariadb_sync):
    sync, source, user = mariadb_sync, mariadb_sync.source, mariadb_sync.source.name
    source.execute(
        f"""CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a; INSERT INTO a VALUES (1);
            CREATE USER {user}; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user};
            GRANT SELECT ON a TO {user}; GRANT SELECT ON b TO {user}"""
    )
    sync.write(
        settings={"schema.change.behavior": "evolve"}, source_options={"username": user, "password": ""}
    )
    sync.once()
    source.execute(
        f"REVOKE SELECT ON a FROM {user}; ALTER TABLE a MODIFY id CHAR(1); INSERT INTO b VALUES (2)"
    )

    assert "Grant SELECT" in sync.attempt()["a"]
    assert sync.target.execute("SELECT * FROM a, b") == [(1, 2)]
    source.execute(f"GRANT SELECT ON a TO {user}")
    assert sync.settle() == ["a"]
