"""What every sink that takes INSERT INTO does."""

from harness.syncing import numbers, traffic
from harness.waiting import wait_until
from sync_project_tests.contract.driving import SinkSync, needs

SOURCE = """CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(5), n INT);
            INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', -3)"""
RESULT = "CREATE TABLE r (id INT PRIMARY KEY, v VARCHAR(5), n INT)"


@needs("inserts")
def test_rows_follow_the_filter_and_those_of_others_stay_in_a_new_copy_too(sync):
    sync.source.execute(SOURCE)
    sync.target.execute(RESULT)
    sync.target.execute("INSERT INTO r VALUES (3, 'their', 0), (9, 'their', 0)")
    theirs = [(3, "their", 0), (9, "their", 0)]
    sync.insert("INSERT INTO r SELECT id, v, n * 2 FROM src.t WHERE n > 0").once()
    assert sync.rows("r", "id v n") == [(1, "a", 2), (2, "b", 4), *theirs]

    sync.source.execute("DELETE FROM t WHERE id = 3; UPDATE t SET n = -1 WHERE id = 1; UPDATE t SET v = 'x'")
    assert sync.once() == []
    assert sync.rows("r", "id v n") == [(2, "x", 4), *theirs]

    sync.source.execute("UPDATE t SET n = 5 WHERE id = 1")
    assert sync.once() == []
    assert sync.statuses[0].rows == 2
    sync.source.execute("SET sql_log_bin = 0; DELETE FROM t WHERE id = 2; SET sql_log_bin = 1")
    assert sync.once(copy_again=True) == ["t"]
    assert sync.rows("r", "id v n") == [(1, "x", 10), *theirs]


@needs("inserts")
def test_a_row_moves_with_its_key_which_two_rows_may_not_share(sync):
    sync.source.execute(SOURCE)
    sync.target.execute("CREATE TABLE r (v VARCHAR(5) PRIMARY KEY, n INT)")
    sync.insert("INSERT INTO r SELECT v, n FROM src.t").once()
    sync.source.execute("UPDATE t SET v = CASE id WHEN 1 THEN 'b' WHEN 2 THEN 'a' ELSE 'z' END")
    assert sync.once() == []
    sync.source.execute("INSERT INTO t VALUES (4, 'z', 4)")

    assert "not unique" in sync.attempt()["t"]
    assert sync.rows("r", "v n") == [("a", 2), ("b", 1), ("z", -3)]


@needs("inserts")
def test_two_syncs_fill_different_columns_of_one_table(sync, tmp_path):
    sync.source.execute(f"{SOURCE}; CREATE TABLE u LIKE t; INSERT INTO u VALUES (2, '', 20), (4, '', 40)")
    sync.target.execute(RESULT)
    hint = "/*+ OPTIONS('ignoredelete' = 'true') */"
    other = SinkSync(tmp_path, sync.source, sync.target, "other")
    sync.insert(f"INSERT INTO r {hint} (id, v) SELECT id, v FROM src.t").once()
    other.insert(f"INSERT INTO r {hint} (id, n) SELECT id, n FROM src.u").once()
    sync.source.execute(
        "DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 'd', 0); UPDATE u SET n = n + 1"
    )

    assert sync.once() == other.once() == []
    assert sync.rows("r", "id v n") == [(1, "a", None), (2, "b", 21), (3, "c", None), (4, "d", 41)]


@needs("inserts")
def test_with_insertorignore_a_row_that_was_there_is_neither_changed_nor_deleted(sync):
    sync.source.execute(SOURCE)
    sync.target.execute(RESULT)
    sync.target.execute("INSERT INTO r VALUES (1, 'their', 0), (4, 'their', 0)")
    sync.insert("INSERT INTO r /*+ OPTIONS('mutatetype' = 'insertorignore') */ SELECT * FROM src.t").once()
    sync.source.execute("INSERT INTO t VALUES (4, 'd', 4)")
    sync.once()
    sync.once(copy_again=True)
    sync.source.execute("DELETE FROM t WHERE id <> 2")

    assert sync.once() == []
    assert sync.rows("r", "id v") == [(1, "their"), (2, "b"), (4, "their")]


@needs("inserts")
def test_a_killed_worker_is_resumed_and_leaves_no_stray_row(sync):
    sync.source.execute(f"CREATE TABLE t (id INT PRIMARY KEY, n INT) SELECT n AS id, n FROM {numbers(200)}")
    sync.target.execute("CREATE TABLE r (n INT PRIMARY KEY, id INT)")
    sync.insert("INSERT INTO r SELECT n, id FROM src.t WHERE n % 3 <> 0")
    with (
        traffic(sync.source, lambda n: f"UPDATE t SET n = n + 1000 WHERE id = {n % 200}"),
        sync.process() as run,
    ):
        seen = wait_until(lambda: sync.rows("r", "n"))
        wait_until(lambda: len(set(sync.rows("r", "n")) - set(seen)) > 20)
        run.kill()
        run.wait()
    sync.outwait_lease()

    copied = sync.once()
    # Where there are no transactions, a write that broke off costs a copy.
    assert not copied or sync.target.catalog["type"] in ("hologres", "starrocks")
    assert sync.rows("r", "n id") == sorted(sync.source.execute("SELECT n, id FROM t WHERE n % 3"), key=repr)


@needs("own keys")
def test_a_ctas_may_have_a_key_of_its_own(sync):
    sync.source.execute(
        """CREATE TABLE t (id INT PRIMARY KEY, at DATETIME, s TIMESTAMP NULL, d DECIMAL(5, 2), n INT);
           INSERT INTO t VALUES (1, 20200101, 20200101, 1, 1), (2, 20200102, 20200101, 1, 2)"""
    )
    sync.write("CREATE TABLE r (PRIMARY KEY (`at`, s, d) NOT ENFORCED) AS TABLE src.t").once()
    sync.source.execute("UPDATE t SET at = 20200103 WHERE id = 1; UPDATE t SET n = 7")
    for again in (False, True):
        assert bool(sync.once(copy_again=again)) == again
        assert not sync.difference("t", "r")
    sync.source.execute("INSERT INTO t VALUES (3, 20200102, 20200101, 1, 3)")

    assert "not unique" in sync.attempt()["t"]


@needs("inserts")
def test_the_originals_of_altered_values_outlive_a_sweep_of_their_stage(sync):
    sync.source.execute(
        """SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE t (id INT PRIMARY KEY, day DATE);
           INSERT INTO t VALUES (1, '2019-02-31')"""
    )
    sync.target.execute("CREATE TABLE r (id INT PRIMARY KEY, day DATE)")
    sync.insert("INSERT INTO r SELECT * FROM src.t").once()
    kind = sync.target.catalog["type"]
    state = "_sync_" if kind in ("mysql", "starrocks") else "_sync."
    kept = f"SELECT generation, original FROM {state}altered_values"
    if kind == "starrocks":
        kept = """SELECT split_part(id, ' ', 1), get_json_string(body, '$.original') FROM _sync_state
                  WHERE kind = 'original'"""
    ((stage, _),) = sync.target.execute(kept)
    sync.target.execute(f"CREATE TABLE {state}{stage} (left_by_a_crash INT PRIMARY KEY)")
    sync.once()

    assert sync.target.rows(f"{state}{stage}", ["left_by_a_crash"]) is None
    assert sync.target.execute(kept) == [(stage, "2019-02-31")]


@needs("inserts")
def test_a_row_stays_until_the_last_insert_that_fills_it_lets_go(sync):
    sync.source.execute(f"{SOURCE}; CREATE TABLE u LIKE t; INSERT INTO u SELECT * FROM t")
    sync.target.execute(RESULT)
    both = "INSERT INTO r (id, v) SELECT id, v FROM src.t; INSERT INTO r (id, n) SELECT id, n FROM src.u"
    sync.insert(both).once()
    sync.source.execute("DELETE FROM t WHERE id < 3; DELETE FROM u WHERE id = 1")
    assert sync.once() == []
    assert sync.rows("r", "id v n") == [(2, None, 2), (3, "c", -3)]

    sync.source.execute("SET sql_log_bin = 0; DELETE FROM u; SET sql_log_bin = 1")
    sync.once(copy_again=True)
    assert sync.rows("r", "id v n") == [(3, "c", None)]


@needs("inserts")
def test_editing_from_takes_back_the_old_results_and_removing_a_statement_does_not(sync):
    sync.source.execute(
        f"""{SOURCE}; CREATE TABLE u LIKE t; INSERT INTO u VALUES (3, 'u', 0), (4, 'u', 0);
            CREATE TABLE w LIKE t; INSERT INTO w VALUES (5, 'w', 0)"""
    )
    sync.target.execute(RESULT)
    stays = "INSERT INTO r SELECT * FROM src.w;"
    sync.insert(f"{stays} INSERT INTO r SELECT * FROM src.t").once()
    assert sync.insert(f"{stays} INSERT INTO r (id, v) SELECT id, v FROM src.u").once() == ["u"]
    assert sync.rows("r", "id v n") == [(3, "u", None), (4, "u", None), (5, "w", 0)]

    assert sync.insert(stays).once() == []
    assert sync.rows("r", "id") == [(3,), (4,), (5,)]


@needs("inserts")
def test_a_new_copy_redoes_the_lookups_of_changed_rows_only(sync):
    sync.source.execute(f"{SOURCE}; CREATE TABLE d LIKE t; INSERT INTO d SELECT id, 'old', n FROM t")
    sync.target.execute(RESULT)
    sync.insert(
        """INSERT INTO r SELECT e.id, d.v, e.n FROM src.t e
           JOIN src.d FOR SYSTEM_TIME AS OF e.proctime d ON e.id = d.id"""
    ).once()
    sync.source.execute("UPDATE t SET n = 10 WHERE id = 1")
    assert sync.once() == []
    sync.source.execute(
        """UPDATE d SET v = 'new'; DELETE FROM d WHERE id = 2;
           SET sql_log_bin = 0; UPDATE t SET n = 30 WHERE id = 3; SET sql_log_bin = 1"""
    )

    sync.once(copy_again=True)
    assert sync.rows("r", "id v n") == [(1, "old", 10), (2, "old", 2), (3, "new", 30)]


@needs("inserts")
def test_a_lookup_sees_what_another_insert_writes_in_the_same_batch(sync):
    sync.source.execute(f"{SOURCE}; CREATE TABLE u LIKE t; INSERT INTO u SELECT * FROM t")
    sync.target.execute(RESULT)
    sync.target.execute("CREATE TABLE d (id INT PRIMARY KEY, v VARCHAR(5))")
    sync.insert(
        """INSERT INTO r SELECT e.id, d.v, e.n FROM src.t e
           JOIN d FOR SYSTEM_TIME AS OF e.proctime d ON e.id = d.id;
           INSERT INTO d SELECT id, v FROM src.u"""
    ).once()
    sync.source.execute("BEGIN; INSERT INTO t VALUES (4, '', 4); INSERT INTO u VALUES (4, 'd', 0); COMMIT")

    assert sync.once() == []
    assert sync.rows("r", "id v") == [(1, "a"), (2, "b"), (3, "c"), (4, "d")]


@needs("inserts", "padded CHAR")
def test_keys_that_the_tables_type_makes_equal_are_not_merged(sync):
    sync.source.execute("CREATE TABLE t (k VARCHAR(5) COLLATE utf8mb4_nopad_bin PRIMARY KEY, n INT)")
    sync.source.execute("INSERT INTO t VALUES ('a', 1)")
    sync.target.execute("CREATE TABLE r (k CHAR(5) PRIMARY KEY, n INT)")
    sync.insert("INSERT INTO r SELECT k, n FROM src.t").once()
    sync.source.execute("BEGIN; UPDATE t SET n = 1 + n; INSERT INTO t VALUES ('a ', 3); COMMIT")

    assert "unique" in sync.attempt()["t"]
    assert sync.rows("r", "n") == [(1,)]


@needs("inserts", "foreign keys")
def test_a_users_cascading_key_deletes_no_synced_row(sync):
    sync.source.execute(f"{SOURCE}; CREATE TABLE c (id INT PRIMARY KEY, t INT); INSERT INTO c VALUES (7, 1)")
    sync.target.execute(RESULT)
    sync.target.execute("CREATE TABLE c (id INT PRIMARY KEY, t INT)")
    sync.insert("INSERT INTO r SELECT * FROM src.t; INSERT INTO c SELECT * FROM src.c").once()
    sync.target.execute("ALTER TABLE c ADD FOREIGN KEY (t) REFERENCES r (id) ON DELETE CASCADE")
    sync.source.execute("BEGIN; DELETE FROM t WHERE id = 1; UPDATE c SET t = 2; COMMIT")
    assert sync.once() == []
    assert sync.rows("r", "id") == [(2,), (3,)]

    sync.source.execute("DELETE FROM t WHERE id = 2")
    assert "still refer to" in sync.attempt()["t"]
    assert sync.rows("c", "id t") == [(7, 2)]
