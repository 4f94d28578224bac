"""The tables that a sync makes, the values in them, and how they change."""

import datetime
import json
import math

from harness.waiting import wait_until
from sync_project.operations.check import check
from sync_project_tests.console.shell import Shell
from sync_project_tests.contract.test_contract import SMALL, VALUES


def statements(double, word):
    return [statement for statement in double.statements if word in statement]


def test_every_type_can_be_in_a_key_and_go_through_a_foreign_key_action(sync):
    kinds = list(VALUES.items())
    sync.source.execute("CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (0), (1)")
    for table, group in enumerate((kinds[:4], kinds[4:7], kinds[7:])):
        columns = "".join(f"c{n} {kind} DEFAULT {values[0]}, " for n, (kind, values) in enumerate(group))
        key = ", ".join(f"c{n}" for n in reversed(range(len(group))))
        rows = ", ".join(f"({n}, {', '.join(values[n] for _, values in group)})" for n in (0, 1))
        sync.source.execute(
            f"""CREATE TABLE t{table} (p INT, {columns} PRIMARY KEY ({key}),
                    FOREIGN KEY (p) REFERENCES p (id) ON UPDATE CASCADE);
                INSERT INTO t{table} VALUES {rows}"""
        )
    sync.settle()
    sync.source.execute("UPDATE p SET id = id + 5; DELETE FROM t0 WHERE p = 5; DELETE FROM t2 WHERE p = 6")

    assert sync.settle() == []


def test_no_text_or_name_breaks_a_load(sync):
    sync.source.execute(
        r"""CREATE TABLE `é 1%?` (`a, "b"` INT PRIMARY KEY, `ü'%s` TEXT CHARSET utf8mb4, `x<y` INT, __op INT);
            INSERT INTO `é 1%?` VALUES (1, '\\N', 1, 1), (2, 'null', 2, 1), (3, x'0001020a0d091f7f225c', 3, 1)"""
    )
    sync.once()
    sync.source.execute("""INSERT INTO `é 1%?` SELECT `a, "b"` + 3, `ü'%s`, `x<y`, __op FROM `é 1%?`""")
    sync.once()

    assert sorted(sync.target.execute("SELECT * FROM `é 1%?`")) == list(
        sync.source.execute("SELECT * FROM `é 1%?`")
    )


def test_timestamps_are_local_and_a_repeated_hour_merges_no_keys(sync):
    sync.source.execute(
        """SET time_zone = '+00:00'; CREATE TABLE t (k TIMESTAMP DEFAULT '2001-01-01' PRIMARY KEY, v TIMESTAMP NULL);
           INSERT INTO t (k) VALUES ('2024-10-27 00:30:00'), ('2024-10-27 01:30:00'); UPDATE t SET v = k"""
    )
    sync.write(settings={"server-time-zone": "Europe/Paris"}).once()
    local = datetime.datetime(2024, 10, 27, 2, 30)
    assert sync.rows("t", "k v") == [(f"{local}.000000+0100", local), (f"{local}.000000+0200", local)]

    sync.source.execute("DELETE FROM t WHERE k = '2024-10-27 00:30:00'")
    assert sync.write(settings={"server-time-zone": "+01:00"}).once() == ["t"]
    assert sync.rows("t", "k v") == [(local, local)]


def test_an_impossible_date_becomes_null_and_its_original_is_kept(sync):
    sync.source.execute(
        "SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY, d DATE); INSERT INTO t VALUES (1, '2020-00-01')"
    )
    sync.once()
    sync.source.execute("INSERT INTO t VALUES (2, '2021-00-02')")
    sync.once()
    kept = sync.target.execute("SELECT body FROM _sync_state WHERE kind = 'original'")

    assert sync.rows("t", "id d") == [(1, None), (2, None)]
    assert sorted(json.loads(body)["original"] for (body,) in kept) == ["2020-00-01", "2021-00-02"]
    assert sync.statuses[0].altered_values == 2


def test_normal_mode_keeps_the_users_key_order_and_properties(sync):
    sync.source.execute(
        "CREATE TABLE t (v INT, id INT, day DATE, PRIMARY KEY (id, day)); INSERT INTO t VALUES (1, 2, 20240101)"
    )
    clauses = """primary key (DAY, id) partition by date_trunc("day", day) distributed by hash (id)
        order by (v) properties ("enable_persistent_index" = "true")"""
    sync.write(
        f"CREATE TABLE t WITH ('starrocks.create.table.properties' = '{clauses}') AS TABLE src.t"
    ).settle()
    ((_, definition),) = sync.target.execute("SHOW CREATE TABLE t")

    assert sync.target.execute("SELECT * FROM t") == [(datetime.date(2024, 1, 1), 2, 1)]
    assert "date_trunc" in definition and '"replication_num" = "1"' in definition


def test_tables_that_cannot_be_held_are_refused_with_a_remedy(sync):
    sync.source.execute(
        """CREATE TABLE keyless (v INT); CREATE TABLE rekeyed (id INT PRIMARY KEY, v INT);
           CREATE TABLE long_key (k VARCHAR(200) PRIMARY KEY); INSERT INTO long_key VALUES ('a'), (repeat('k', 129));
           CREATE TABLE long_text (id INT PRIMARY KEY, v LONGTEXT);
           INSERT INTO long_text VALUES (7, repeat('v', 1048577))"""
    )
    sync.write(
        "".join(f"CREATE TABLE {name} AS TABLE src.{name};" for name in ("keyless", "long_key", "long_text"))
        + "CREATE TABLE rekeyed WITH ('starrocks.create.table.properties' = 'primary key (v)') AS TABLE src.rekeyed"
    )
    notes = sync.attempt()

    assert "Give the source table a primary key" in notes["keyless"]
    assert "k = 'kkk" in notes["long_key"] and "primary_key_limit_size" in notes["long_key"]
    assert "id = 7 needs 1048577 bytes" in notes["long_text"]
    assert "told apart by (id)" in notes["rekeyed"]
    assert len(check(sync.plan).problems) == 2


def test_no_row_is_loaded_until_the_alter_has_finished(sync, double):
    sync.source.execute(SMALL)
    sync.once()
    double.faults.alter_polls = math.inf
    sync.source.execute("ALTER TABLE t ADD x INT DEFAULT 5; INSERT INTO t VALUES (3, 'c', 3, 3)")
    with sync.following() as seen:
        wait_until(lambda: statements(double, "ADD COLUMN") and len(statements(double, "SHOW ALTER")) > 6)
        early = [load for load in double.loads if load.table == "t"]
        double.faults.finish_alters()
        sync.wait_until_equal()

    assert (early, seen.copied, statements(double, "SWAP")) == ([], [], [])


def test_what_starrocks_cannot_alter_goes_through_a_swap_and_keeps_other_columns(sync, double):
    sync.source.execute(SMALL)
    sync.once()
    sync.target.execute("ALTER TABLE t ADD COLUMN own INT")
    double.faults.finish_alters()
    sync.target.execute("UPDATE t SET own = id WHERE id > 0")
    double.faults.cancel_next_alter()
    sync.source.execute(
        r"""ALTER TABLE t ADD x INT; ALTER TABLE t MODIFY n DECIMAL(12, 2); ALTER TABLE t CHANGE v w VARCHAR(5);
            ALTER TABLE t ADD v VARCHAR(9) DEFAULT 'it''s \\'; ALTER TABLE t ADD y VARCHAR(9) DEFAULT '"';
            UPDATE t SET n = 0.5"""
    )
    sync.settle()

    assert sync.rows("t", "id own") == [(1, 1), (2, 2)]
    assert len(statements(double, "SWAP")) >= 2
    assert sync.target.execute("SHOW TABLES") == [("_sync_state",), ("t",)]


def test_a_column_that_is_lost_at_the_target_comes_back(sync, double):
    sync.source.execute(SMALL)
    sync.once()
    sync.target.execute("ALTER TABLE t DROP COLUMN v")
    double.faults.finish_alters()
    sync.source.execute("UPDATE t SET n = 5 WHERE id = 1")

    assert sync.settle() == ["t"]


def test_a_batch_is_one_load_a_table_in_parallel_and_one_for_all_state(sync, double):
    for name in ("s1", "s2", "t"):
        sync.source.execute(SMALL.replace(" t ", f" {name} "))
    sync.write("CREATE TABLE s AS TABLE src.`s[0-9]`; CREATE TABLE t AS TABLE src.t").once()
    sync.source.execute(
        """BEGIN; UPDATE s1 SET n = 7; UPDATE s2 SET n = 8; DELETE FROM t; INSERT INTO t VALUES (1, 'x', 9); COMMIT"""
    )
    held = [double.faults.hold(table=table) for table in ("s", "t")]
    with sync.following():
        wait_until(lambda: all(fault.fired for fault in held))
        before = len(double.loads) - 2
        double.faults.clear()
        sync.wait_until_equal("t")

    loads = sorted(
        (load.table, load.rows, load.deletes) for load in double.loads[before:] if load.table in "st"
    )
    assert loads == [("s", 4, 0), ("t", 2, 1)]
    assert len(double.loads) - before == 4  # the last gives up the lease


def test_a_catalog_is_created_browsed_and_dropped(sync, tmp_path):
    sync.source.execute(
        "CREATE TABLE t (flag BOOL, id BIGINT UNSIGNED PRIMARY KEY, v VARCHAR(5)); INSERT INTO t VALUES (1, 2, 'a')"
    )
    sync.once()
    shell = Shell(tmp_path)
    shell.run(sync.catalog_sql)

    assert shell.names("SHOW DATABASES") == [sync.target.name]
    assert shell.names("SHOW TABLES") == ["t"]
    assert [tuple(row[:2]) for row in shell.run("DESCRIBE t").rows] == [
        ("id", "DECIMAL(38, 0)"),
        ("flag", "BOOLEAN"),
        ("v", "VARCHAR(20)"),
    ]
    shell.run("DROP CATALOG dst")
    assert shell.names("SHOW CATALOGS") == []


def test_a_key_of_its_own_can_partition_a_table_and_serve_shards(sync):
    for name in ("s1", "s2"):
        sync.source.execute(
            f"CREATE TABLE {name} (id INT PRIMARY KEY, day DATE); INSERT INTO {name} VALUES (1, 20240101)"
        )
    sync.write(
        """CREATE TABLE t (PRIMARY KEY (id, `day`) NOT ENFORCED) PARTITIONED BY (`day`) AS TABLE src.s1;
           CREATE TABLE s (PRIMARY KEY (`day`) NOT ENFORCED) AS TABLE src.`s[0-9]`"""
    ).once()
    sync.source.execute("UPDATE s1 SET day = 20240102")

    assert (sync.once(), sync.difference("s1", "t")) == ([], "")
    assert [(name, day.day) for name, day in sync.rows("s", "_table_name day")] == [("s1", 2), ("s2", 1)]
    assert sync.target.execute("SHOW TABLES") == [("_sync_state",), ("s",), ("t",)]
