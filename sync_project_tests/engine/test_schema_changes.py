import pytest

from harness.syncing import numbers
from harness.waiting import wait_until

BEHAVIOR = "schema.change.behavior"
TABLE = """CREATE TABLE t (id INT PRIMARY KEY, a SMALLINT, s VARCHAR(5), e ENUM('x', 'y'), f BOOL);
           INSERT INTO t VALUES (1, 10, 'one', 'x', 1), (2, 20, 'two', 'y', 0)"""


@pytest.fixture
def synced(mariadb_sync):
    mariadb_sync.source.execute(TABLE)
    mariadb_sync.once()
    return mariadb_sync


def test_everyday_ddl_needs_no_new_copy_however_far_behind_the_sync_is(sync, source):
    source.execute(TABLE)
    sync.once()
    for n, ddl in enumerate(
        [
            "ADD z INT FIRST, ADD d DECIMAL(5,2) NOT NULL DEFAULT 1.5 AFTER a, ADD b VARBINARY(2) DEFAULT 0x00ff",
            "ADD w TIME NOT NULL, ADD bits BIT(3) DEFAULT 5, ADD three BOOL DEFAULT 3, ADD ok BOOL DEFAULT TRUE",
            "MODIFY e ENUM('x', 'y', 'z'), MODIFY f INT, MODIFY d DECIMAL(9,4), MODIFY bits BIT(3) FIRST",
            "CHANGE a s BIGINT COMMENT 'was a', CHANGE s a TEXT",
            "CHANGE id ident BIGINT, ADD INDEX (f), COMMENT 'new'",
            "CHANGE ident id BIGINT, DROP z",
            "ADD z DATE DEFAULT '2020-02-02'",
            "DROP s, ADD s CHAR(2) DEFAULT 'é'",
            "/*!50100 ENGINE = InnoDB */",
        ]
    ):
        source.execute(f"ALTER TABLE t {ddl}")
        key = "ident" if ddl.startswith("CHANGE id ") else "id"
        source.execute(
            f"INSERT IGNORE INTO t ({key}) VALUES ({n + 10}); UPDATE t SET e = {1 + n % 2} WHERE f = 1"
        )

    assert sync.settle() == [], sync.seen.events[-2:]
    assert sync.columns("t")["z"] == "date"
    assert sync.target.execute("SELECT obj_description('t'::regclass)") == [("new",)]


@pytest.mark.parametrize(
    "ddl",
    [
        "MODIFY a VARCHAR(9)",
        "MODIFY s VARCHAR(2)",
        "MODIFY s INT",
        "MODIFY id CHAR(3)",
        "MODIFY e ENUM('y', 'x'), CHANGE a b SMALLINT",
        "ADD seen DATETIME DEFAULT CURRENT_TIMESTAMP",
        "DROP PRIMARY KEY, ADD PRIMARY KEY (a, s)",
        "DROP PRIMARY KEY",
        "DROP PRIMARY KEY, ADD n INT AUTO_INCREMENT PRIMARY KEY",
    ],
)
def test_other_ddl_leads_to_a_new_copy_that_keeps_what_users_built(synced, ddl):
    source, target = synced.source, synced.target
    source.execute("ALTER TABLE t DROP f")
    synced.once()
    target.execute(
        "CREATE VIEW v AS SELECT id, a FROM t; CREATE INDEX own ON t (a); GRANT SELECT ON t TO PUBLIC"
    )
    source.execute(f"SET sql_mode = ''; ALTER TABLE t {ddl}")

    assert synced.settle() == ["t"]
    assert "ALTER TABLE" in synced.statuses[0].note
    assert set(synced.columns("t")) == {row[0] for row in source.execute("SHOW COLUMNS FROM t")} | {"f"}
    assert target.execute("SELECT f FROM t ORDER BY id") == [(True,), (False,)]
    assert target.execute("SELECT count(*), to_regclass('own')::text FROM v") == [(2, "own")]
    assert target.execute("SELECT has_table_privilege('public', 't', 'SELECT')") == [(True,)]
    source.execute("UPDATE t SET e = 'y'; DELETE FROM t LIMIT 1")
    assert synced.settle() == []


def test_a_dropped_column_or_table_stays_by_default(synced):
    synced.source.execute("ALTER TABLE t DROP a; UPDATE t SET s = 'new' WHERE id = 2; RENAME TABLE t TO u")

    assert synced.settle() == ["u"]
    assert synced.target.execute("SELECT id, a, s FROM t ORDER BY id") == [(1, 10, "one"), (2, None, "new")]
    assert {s.mapping.table.name: s.phase for s in synced.statuses} == {"t": "retired", "u": "following"}
    synced.source.execute("CREATE TABLE t (id INT PRIMARY KEY, a TEXT); INSERT INTO t VALUES (2, 'again')")
    assert synced.settle() == ["t"]


def test_evolve_drops_what_the_source_drops(synced):
    synced.write("CREATE TABLE t AS TABLE src.t", {BEHAVIOR: "evolve"})
    synced.source.execute("ALTER TABLE t DROP a")
    assert synced.settle() == []
    assert "a" not in synced.columns("t")
    synced.source.execute("DROP TABLE t")
    synced.once()
    assert synced.columns("t") == {}
    assert synced.once() == []


@pytest.mark.parametrize(
    "change", ["ALTER TABLE t ADD n INT", "ALTER TABLE t MODIFY s INT", "TRUNCATE t", "DROP TABLE t"]
)
def test_exception_stops_the_table_at_the_change_until_a_resync(synced, change):
    synced.write(settings={BEHAVIOR: "exception"})
    synced.source.execute("ALTER TABLE t ADD INDEX (a); INSERT INTO t (id) VALUES (3); CREATE TABLE u LIKE t")
    synced.source.execute(f"SET sql_mode = ''; {change}")

    for _ in range(2):
        assert BEHAVIOR in synced.attempt()["t"]
        assert synced.target.execute("SELECT id, s FROM t ORDER BY id") == [(1, "one"), (2, "two"), (3, None)]
    assert synced.differences("u") == []
    synced.once(copy_again=True)
    assert synced.differences() == []


def test_with_soft_delete_no_row_leaves(synced):
    source, target = synced.source, synced.target
    synced.write(settings={"sink.soft-delete": "true"}).once()
    rows = "SELECT id, a, _deleted_at IS NOT NULL FROM t ORDER BY id"
    source.execute(
        "UPDATE t SET a = 11 WHERE id = 1; INSERT INTO t (id) VALUES (3); DELETE FROM t WHERE id <> 2"
    )
    synced.once()
    assert target.execute(rows) == [(1, 11, True), (2, 20, False), (3, None, True)]

    source.execute("TRUNCATE t; INSERT INTO t (id, a) VALUES (1, 12), (4, 40)")
    synced.once()
    source.execute("SET sql_log_bin = 0; UPDATE t SET id = 3 WHERE id = 4; SET sql_log_bin = 1")
    synced.once(copy_again=True)
    assert target.execute(rows) == [(1, 12, False), (2, 20, True), (3, 40, False), (4, 40, True)]

    synced.write().settle()
    assert "_deleted_at" not in synced.columns("t")


def test_views_are_made_anew_with_their_owners_grants_and_indexes(synced):
    target, role = synced.target, synced.target.name
    target.execute(
        f"""CREATE ROLE {role}; GRANT SELECT ON t TO {role};
            CREATE VIEW v WITH (security_barrier) AS SELECT id, a AS "100%" FROM t; ALTER VIEW v OWNER TO {role};
            GRANT SELECT (id) ON v TO PUBLIC; COMMENT ON VIEW v IS 'mine';
            CREATE MATERIALIZED VIEW m AS SELECT sum("100%") FROM v WITH NO DATA; CREATE INDEX own ON m (sum);
            ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC"""
    )
    facts = """SELECT relowner::regrole::text, reloptions, obj_description(oid), to_regclass('own')::text,
                      has_column_privilege('public', oid, 'id', 'SELECT'),
                      has_table_privilege('public', oid, 'SELECT'), (SELECT ispopulated FROM pg_matviews)
               FROM pg_class WHERE relname = 'v'"""
    before = target.execute(facts)
    synced.source.execute("ALTER TABLE t CHANGE a b BIGINT; UPDATE t SET b = 9000000000 WHERE id = 1")

    assert synced.settle() == []
    assert (
        target.execute(facts)
        == before
        == [(role, ["security_barrier=true"], "mine", "own", True, False, False)]
    )


def test_a_view_that_cannot_survive_parks_the_table_and_is_named(synced):
    synced.target.execute("CREATE VIEW flagged AS SELECT id FROM t WHERE f")
    synced.source.execute("UPDATE t SET f = 7")

    assert "flagged" in synced.attempt()["t"]
    synced.target.execute("DROP VIEW flagged")
    synced.settle()


@pytest.mark.parametrize(
    "ddl", ["ALTER TABLE t DROP v, ADD w INT DEFAULT 4", "TRUNCATE t", "ALTER TABLE t FORCE"]
)
def test_ddl_during_the_first_copy_is_followed(mariadb_sync, ddl):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        f"CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t SELECT n, n FROM {numbers(1000)}"
    )
    sync.write(settings={"scan.incremental.snapshot.chunk.size": 50, "scan.snapshot.rows-per-second": 700})
    with sync.following() as seen:
        wait_until(lambda: seen.progress.get("t"))
        source.execute(f"{ddl}; INSERT INTO t VALUES (-1, -1)")
        sync.wait_until_equal()

    assert list(sync.columns("t")) == [row[0] for row in source.execute("SHOW COLUMNS FROM t")]
    assert sync.state("SELECT tablename FROM pg_tables WHERE tablename ~ '^stage'") == []


def test_partition_changes_and_online_swaps_are_followed_live(sync, source):
    source.execute(
        """CREATE TABLE p (id INT PRIMARY KEY) PARTITION BY RANGE (id)
           (PARTITION a VALUES LESS THAN (10), PARTITION b VALUES LESS THAN (20));
           CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE _kept_old LIKE t;
           INSERT INTO p VALUES (1), (11); INSERT INTO t VALUES (2)"""
    )
    with sync.following():
        sync.wait_until_equal()
        source.execute("ALTER TABLE p EXCHANGE PARTITION a WITH TABLE t; ALTER TABLE p TRUNCATE PARTITION b")
        source.execute("CREATE TABLE _t_ghc LIKE t; CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho ADD n INT")
        source.execute("INSERT INTO _t_gho SELECT id, 5 FROM t; CREATE TABLE fresh AS SELECT * FROM _t_gho")
        sync.wait_until_equal("p", "t", "fresh")
        source.execute("RENAME TABLE t TO _t_del; RENAME TABLE _t_gho TO t; INSERT INTO t VALUES (7, 7)")
        sync.wait_until_equal("t")

    tables = sync.target.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")
    assert tables == [("_kept_old",), ("fresh",), ("p",), ("t",)]


def test_editing_a_script_copies_only_what_it_adds_or_changes(synced):
    synced.source.execute("CREATE TABLE u LIKE t; CREATE TABLE w LIKE t")
    plain = "CREATE TABLE t COMMENT 'edited' AS TABLE src.t; CREATE TABLE u AS TABLE src.u"

    assert synced.write(plain).settle("t", "u") == ["u"]
    assert synced.target.execute("SELECT obj_description('t'::regclass)") == [("edited",)]
    assert synced.write(plain + " /*+ OPTIONS('property-version' = '1') */").settle("t", "u") == ["u"]
    assert (synced.columns("t")["f"], synced.columns("u")["f"]) == ("boolean", "smallint")


def test_a_column_that_is_renamed_while_a_new_copy_is_pending_is_not_kept(synced):
    synced.target.execute("CREATE VIEW v AS SELECT a FROM t")
    synced.source.execute(
        """ALTER TABLE t MODIFY s CHAR(3); ALTER TABLE t MODIFY f TEXT; ALTER TABLE t CHANGE A b SMALLINT, DROP e;
           ALTER TABLE t CHANGE b e SMALLINT; UPDATE t SET e = 1"""
    )

    assert synced.settle() == ["t"]
    assert list(synced.columns("t")) == ["id", "e", "s", "f"]
    assert synced.target.execute("SELECT sum(a) FROM v") == [(2,)]


def test_deleted_rows_outlast_a_key_that_they_never_had(synced):
    synced.write(settings={"sink.soft-delete": "true"}).once()
    synced.source.execute(
        "DELETE FROM t LIMIT 1; ALTER TABLE t DROP PRIMARY KEY, ADD n INT AUTO_INCREMENT PRIMARY KEY"
    )
    synced.once()

    assert synced.target.execute("SELECT id, n, _deleted_at IS NULL FROM t ORDER BY id") == [
        (1, None, False),
        (2, 1, True),
    ]
