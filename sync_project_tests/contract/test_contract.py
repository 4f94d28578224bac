"""What every sink does."""

import datetime

from harness.syncing import numbers, traffic, unlogged
from harness.waiting import wait_until
from sync_project_tests.contract.driving import SinkSync, needs

SMALL = (
    "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(5), n INT); INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2)"
)
SHARDS = "CREATE TABLE merged AS TABLE src.`s[0-9]`"
VALUES = {
    "TINYINT": ("-128", "127"),
    "BIGINT UNSIGNED": ("0", "18446744073709551615"),
    "DECIMAL(18, 0)": ("-999999999999999999", "0"),
    "DECIMAL(20, 10)": ("0.0000000001", "-1234567890.5"),
    "DECIMAL(65, 30)": ("0", f"{'9' * 35}.{'9' * 30}"),
    "FLOAT": ("0.1", "3e38"),
    "DOUBLE": ("0.1", "-1.7976931348623157e308"),
    "BIT(9)": ("0", "511"),
    "VARCHAR(30) CHARSET utf8mb4": ("'NULL'", r"""'\\N "q", {x} \\\\ \n 😀'"""),
    "VARBINARY(4)": ("''", "x'005cff22'"),
    "DATE": ("'1000-01-01'", "'9999-12-31'"),
    "DATETIME(6)": ("'1000-01-01 00:00:00'", "'9999-12-31 23:59:59.999999'"),
    "TIMESTAMP(6)": ("'2001-02-03 04:05:06.000001'", "'2038-01-01 00:00:00.999999'"),
    "TIMESTAMP(3)": ("'2001-02-03 04:05:06.001'", "'2030-01-01 00:00:00'"),
    "TIME(6)": ("'-838:59:59'", "'25:00:00.000001'"),
}


def test_values_arrive_whole_by_copy_and_by_log(sync):
    kinds = {**VALUES, "BIT(64)": ("1", "18446744073709551615"), "TEXT": ("''", "' '"), "BOOL": ("0", "1")}
    columns = ", ".join(f"c{n} {kind} NULL" for n, kind in enumerate(kinds))
    sync.source.execute(f"CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, {columns})")
    rows = [*zip(*kinds.values(), strict=True), ["NULL"] * len(kinds)]
    for copied in (["t"], []):
        sync.source.execute("INSERT INTO t VALUES " + ", ".join(f"(NULL, {', '.join(row)})" for row in rows))
        assert sync.settle() == copied
    assert sync.verify() == []

    swaps = (f"c{n} = IF(id = 1, {second}, {first})" for n, (first, second) in enumerate(kinds.values()))
    sync.source.execute(unlogged(f"UPDATE t SET {', '.join(swaps)} WHERE id = 1"))
    assert sync.verify() == [f"different: id = 1 (in {', '.join(f'c{n}' for n in range(len(kinds)))})"]


@needs("long keys")
def test_every_type_can_be_in_a_key(sync):
    names = [f"c{n}" for n in range(len(VALUES))]
    columns = ", ".join(
        f"{name} {kind} DEFAULT {VALUES[kind][0]}" for name, kind in zip(names, VALUES, strict=True)
    )
    rows = ", ".join(f"({n}, {', '.join(row)})" for n, row in enumerate(zip(*VALUES.values(), strict=True)))
    sync.source.execute(
        f"CREATE TABLE t (v INT, {columns}, PRIMARY KEY ({', '.join(names)})); INSERT INTO t VALUES {rows}"
    )
    sync.settle()
    sync.source.execute("DELETE FROM t WHERE v = 0; UPDATE t SET v = 7")

    assert sync.settle() == []
    sync.source.execute(unlogged(f"UPDATE t SET v = 8; INSERT INTO t VALUES {rows.partition('), (1, ')[0]})"))
    assert [fault.partition(":")[0] for fault in sync.verify()] == ["missing", "different"]
    assert (sync.repair(), sync.seen.copied, sync.differences()) == ([], [], [])


def test_changes_are_followed_and_rows_are_counted(sync):
    sync.source.execute(SMALL)
    sync.settle()
    for change in (
        """INSERT INTO t VALUES (3, 'c', 3), (4, 'd', 4); DELETE FROM t WHERE id IN (1, 4);
           UPDATE t SET id = 1 WHERE id = 2; UPDATE t SET v = NULL; INSERT INTO t VALUES (2, 'e', 5)""",
        "TRUNCATE t; INSERT INTO t VALUES (9, 'z', 9)",
    ):
        sync.source.execute(change)
        assert sync.settle() == []
        assert [(sync.statuses[0].rows,)] == list(sync.source.execute("SELECT count(*) FROM t"))


def test_a_table_that_is_written_while_it_is_copied_ends_equal(sync):
    sync.source.execute(
        f"CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t SELECT n, 0 FROM {numbers(3000)}"
    )
    sync.write(settings={"scan.incremental.snapshot.chunk.size": 200})
    change = "REPLACE INTO t VALUES ({0} * 37 % 3500, {0}); DELETE FROM t WHERE id = {0} * 53 % 3000"
    with traffic(sync.source, change.format):
        sync.once()

    assert sync.settle() == []


def test_everyday_schema_changes_need_no_copy_and_keep_dropped_columns(sync):
    sync.source.execute(SMALL)
    sync.once()
    sync.source.execute(
        """ALTER TABLE t ADD d DATE DEFAULT '2020-01-02', CHANGE v w VARCHAR(50); ALTER TABLE t DROP n;
           UPDATE t SET w = 'more than five' WHERE id = 2"""
    )

    assert sync.settle() == []
    assert sync.rows("t", "id n") == [(1, 1), (2, None)]
    sync.source.execute("ALTER TABLE t MODIFY id BIGINT; INSERT INTO t (id) VALUES (5000000000)")
    sync.settle()
    sync.source.execute(
        "UPDATE t SET w = id; ALTER TABLE t MODIFY w BIGINT, DROP PRIMARY KEY, ADD PRIMARY KEY (w)"
    )
    assert sync.settle() == ["t"]


def test_a_new_copy_mends_the_table_and_keeps_what_the_source_has_dropped(sync):
    sync.source.execute(SMALL)
    sync.once()
    sync.source.execute("ALTER TABLE t DROP n")
    sync.once()
    sync.target.execute("UPDATE t SET v = 'wrong' WHERE id = 1")
    sync.target.execute("INSERT INTO t (id) VALUES (3)")

    assert sync.once(copy_again=True) == ["t"]
    assert sync.rows("t", "id v n") == [(1, "a", 1), (2, "b", 2)]
    sync.source.execute("ALTER TABLE t MODIFY id BIGINT UNSIGNED")
    sync.settle()
    assert sync.rows("t", "v n") == [("a", 1), ("b", 2)]


def test_evolve_drops_columns_and_tables(sync):
    sync.source.execute(f"{SMALL}; CREATE TABLE gone (id INT PRIMARY KEY)")
    sync.write(settings={"schema.change.behavior": "evolve"}).once()
    sync.source.execute("ALTER TABLE t DROP n; DROP TABLE gone")

    assert sync.settle() == [], sync.seen.events
    assert sync.rows("t", "n") is None
    assert sync.rows("gone", "id") is None


def test_a_shard_changes_only_its_own_rows(sync):
    for name in ("s1", "s2", "s3"):
        sync.source.execute(SMALL.replace(" t ", f" {name} "))
    sync.write(SHARDS).once()
    sync.source.execute(
        """ALTER TABLE s1 MODIFY n BIGINT, MODIFY id BIGINT; UPDATE s1 SET n = 5000000000 WHERE id = 1;
           ALTER TABLE s2 CHANGE v w VARCHAR(5); TRUNCATE s3"""
    )
    sync.once()

    assert sync.rows("merged", "_table_name id v w n") == [
        ("s1", 1, "a", None, 5000000000),
        ("s1", 2, "b", None, 2),
        ("s2", 1, None, "a", 1),
        ("s2", 2, None, "b", 2),
    ]


def test_foreign_key_actions_reach_the_target(sync):
    actions = "ON DELETE CASCADE ON UPDATE CASCADE"
    sync.source.execute(
        f"""CREATE TABLE a (id BIGINT UNSIGNED PRIMARY KEY);
            CREATE TABLE b (a BIGINT UNSIGNED, k BINARY(1), PRIMARY KEY (a, k),
                            FOREIGN KEY (a) REFERENCES a (id) {actions});
            CREATE TABLE c (id INT PRIMARY KEY, a BIGINT UNSIGNED, k BINARY(1),
                            FOREIGN KEY (a, k) REFERENCES b (a, k) ON DELETE SET NULL ON UPDATE CASCADE);
            CREATE TABLE p (name VARCHAR(5) PRIMARY KEY);
            CREATE TABLE q (id INT PRIMARY KEY, name VARCHAR(5), FOREIGN KEY (name) REFERENCES p (name) {actions});
            INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1, 'x'), (2, 'y');
            INSERT INTO c VALUES (1, 1, 'x'), (2, 2, 'y');
            INSERT INTO p VALUES ('ab'), ('c'); INSERT INTO q VALUES (1, 'AB'), (2, 'c')"""
    )
    sync.once()
    sync.source.execute("DELETE FROM a WHERE id = 1; UPDATE a SET id = 1; DELETE FROM p WHERE name = 'ab'")

    assert sync.settle() == []


def test_rows_that_others_wrote_are_replaced_only_on_request(sync):
    sync.source.execute(SMALL)
    sync.target.execute("CREATE TABLE t (id BIGINT PRIMARY KEY, v TEXT, own TEXT)")
    sync.target.execute("INSERT INTO t VALUES (1, 'x', 'mine'), (7, 'y', 'mine')")

    assert "sink.existing-rows" in sync.attempt()["t"]
    assert sync.rows("t", "id v") == [(1, "x"), (7, "y")]
    sync.write(settings={"sink.existing-rows": "replace"}).settle()
    assert sync.rows("t", "id own") == [(1, "mine"), (2, None)]


def test_a_second_worker_has_the_first_do_its_work(sync):
    sync.source.execute(SMALL)
    with sync.following() as first:
        wait_until(lambda: first.copied)
        second = SinkSync(sync.path.parent.parent, sync.source, sync.target)
        assert second.once(copy_again=True) == []
        assert first.copied == ["t", "t"]


def test_a_killed_worker_is_taken_over_with_no_new_copy(sync):
    sync.source.execute(
        f"CREATE TABLE t (id INT PRIMARY KEY, n INT) SELECT n AS id, 0 AS n FROM {numbers(50)}"
    )
    sync.write(settings={"sink.buffer-flush.interval-ms": 50})
    change = """UPDATE t SET n = n + 1 WHERE id = {0} % 50;
                DELETE FROM t WHERE id = -{0}; INSERT INTO t VALUES (-{0} - 1, 0)"""
    with traffic(sync.source, change.format), sync.process() as worker:
        first = wait_until(lambda: sync.rows("t", "id n"))
        wait_until(lambda: len(set(sync.rows("t", "id n")) - set(first)) > 20)
        worker.kill()
        worker.wait()
    sync.outwait_lease()

    assert sync.settle() == []


@needs("no NUL")
def test_nul_in_text_is_replaced_and_counted_while_the_row_has_it(sync):
    sync.source.execute(rf"{SMALL}; UPDATE t SET v = 'a\0' WHERE id = 1")
    for change, count in (("DO 0", 1), (r"UPDATE t SET v = 'b\0'", 2), ("DELETE FROM t WHERE id = 1", 1)):
        sync.source.execute(change)
        sync.settle()
        assert sync.statuses[0].altered_values == count


@needs("views")
def test_a_view_survives_a_new_copy(sync):
    sync.source.execute(SMALL)
    sync.once()
    sync.target.execute("CREATE VIEW seen AS SELECT id FROM t")

    assert sync.once(copy_again=True) == ["t"]
    assert sync.rows("seen", "id") == [(1,), (2,)]


@needs("keyless")
def test_a_table_with_no_key_keeps_its_twins(sync):
    sync.source.execute("CREATE TABLE t (v INT); INSERT INTO t VALUES (1), (1), (1), (NULL)")
    sync.settle()
    sync.source.execute("DELETE FROM t WHERE v = 1 LIMIT 1")

    assert sync.settle() == []


@needs("partitions")
def test_a_row_leaves_its_old_partition(sync):
    sync.source.execute(SMALL)
    sync.write("CREATE TABLE t PARTITIONED BY (v) AS TABLE src.t").settle()
    sync.source.execute(
        r"UPDATE t SET v = 'it''\\' WHERE id = 1; UPDATE t SET v = 'c' WHERE id = 2; DELETE FROM t WHERE id = 2"
    )
    assert sync.settle() == []
    sync.source.execute(
        r"""INSERT INTO t VALUES (3, 'it''\\', 3);
            SET sql_log_bin = 0; UPDATE t SET v = '' WHERE id = 1; SET sql_log_bin = 1"""
    )
    sync.once()
    sync.once(copy_again=True)
    assert sync.differences() == []
    sync.source.execute("ALTER TABLE t MODIFY n BIGINT; UPDATE t SET v = 'a'")
    sync.settle()


@needs("soft-delete")
def test_soft_deleted_rows_stay_through_a_change_of_type(sync):
    sync.source.execute(SMALL)
    sync.write(settings={"sink.soft-delete": "true"}).once()
    sync.source.execute("DELETE FROM t WHERE id = 1")
    sync.once()
    sync.source.execute("ALTER TABLE t MODIFY n BIGINT; DELETE FROM t; INSERT INTO t VALUES (3, 'c', 3)")
    sync.once()

    assert [(id, n, bool(at)) for id, n, at in sync.rows("t", "id n _deleted_at")] == [
        (1, 1, True),
        (2, 2, True),
        (3, 3, False),
    ]


@needs("write policies")
def test_mutatetype_and_ignoredelete_decide_what_a_change_does(sync):
    policies = {
        "replaced": ("'mutatetype' = 'insertorreplace'", [(1, "new", None)]),
        "updated": ("'ignoredelete' = 'true'", [(1, "new", "own"), (2, "b", "own")]),
        "ignored": (
            "'mutatetype' = 'insertorignore', 'ignoredelete' = 'true'",
            [(1, "a", "own"), (2, "b", "own")],
        ),
    }
    sync.source.execute(SMALL)
    sync.write(
        "".join(f"CREATE TABLE {t} WITH ({given}) AS TABLE src.t;" for t, (given, _) in policies.items())
    ).once()
    for table in policies:
        sync.target.execute(f"ALTER TABLE {table} ADD COLUMN own TEXT")
        sync.target.execute(f"UPDATE {table} SET own = 'own'")

    for change in (
        "UPDATE t SET v = 'new' WHERE id = 1; DELETE FROM t WHERE id = 2",
        "ALTER TABLE t MODIFY n BIGINT",
    ):
        sync.source.execute(change)
        sync.once()
        assert {table: sync.rows(table, "id v own") for table in policies} == {
            t: r for t, (_, r) in policies.items()
        }


def test_a_column_that_is_dropped_and_added_again_has_the_new_values(sync):
    sync.source.execute(SMALL)
    sync.once()
    for change in ("DROP n", "ADD n INT NOT NULL DEFAULT 7", "DROP n", "ADD n INT"):
        sync.source.execute(f"ALTER TABLE t {change}")
        assert sync.settle() == []


def test_a_column_of_the_users_keeps_its_name_and_values_when_the_source_adds_a_namesake(sync):
    sync.source.execute(SMALL)
    sync.once()
    sync.target.execute("ALTER TABLE t ADD COLUMN notes VARCHAR(20), ADD COLUMN more VARCHAR(20)")
    wait_until(lambda: sync.rows("t", "more"))
    sync.target.execute("UPDATE t SET notes = 'typed', more = 'too' WHERE id > 0")
    sync.source.execute("ALTER TABLE t ADD notes INT DEFAULT 5; UPDATE t SET notes = 6 WHERE id = 2")

    assert sync.once() == []
    assert "notes is called notes_source" in sync.statuses[0].note
    sync.source.execute("ALTER TABLE t ADD more INT DEFAULT (id + 1), ADD notes_source INT DEFAULT 9")
    assert sync.once() == ["t"]
    assert sync.rows("t", "id notes more notes_source more_source notes_source_source") == [
        (1, "typed", "too", 5, 2, 9),
        (2, "typed", "too", 6, 3, 9),
    ]
    assert sync.verify() == []
    sync.source.execute("ALTER TABLE t CHANGE notes remarks INT")
    sync.once()
    assert sync.rows("t", "notes remarks") == [("typed", 5), ("typed", 6)]


def test_a_new_copy_stamps_only_the_rows_that_it_changes(sync):
    def years():
        return [(id, at.year, day.year) for id, at, day in sync.rows("t", "id op_ts day")]

    sync.source.execute(f"{SMALL}; INSERT INTO t VALUES (3, 'c', 3)")
    sync.write(
        """CREATE TABLE t AS TABLE src.t /*+ OPTIONS('catalog.table.metadata-columns' = 'op_ts') */
           ADD COLUMN `day` AS CAST(op_ts AS DATE)"""
    ).once()
    sync.source.execute(
        "SET timestamp = 1000000000; UPDATE t SET n = 0 WHERE id = 1; SET timestamp = DEFAULT"
    )
    sync.once()
    sync.source.execute(unlogged("UPDATE t SET n = 0 WHERE id = 2"))
    now = datetime.datetime.now(datetime.UTC).year

    assert sync.once(copy_again=True) == ["t"]
    found = years()
    assert found[::2] == [(1, 2001, 2001), (3, 1970, 1970)] and min(found[1][1:]) >= now
    sync.source.execute("ALTER TABLE t MODIFY id SMALLINT, MODIFY n DECIMAL(9, 0)")
    assert (sync.once(), years()) == (["t"], found)


def test_a_following_run_vouches_for_no_table_that_was_dropped_or_emptied(sync):
    sync.source.execute(
        f"{SMALL}; CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO u SELECT n FROM {numbers(9)}"
    )
    sync.once()
    with sync.following() as first:
        sync.source.execute("INSERT INTO u VALUES (20)")
        sync.wait_until_equal()
        sync.target.execute("DROP TABLE t")
        sync.target.execute("DELETE FROM u WHERE id < 20")
        second = SinkSync(sync.path.parent.parent, sync.source, sync.target)

        assert (second.settle(), sorted(first.copied)) == ([], ["t", "u"])
