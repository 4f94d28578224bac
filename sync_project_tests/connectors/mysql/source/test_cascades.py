from harness.syncing import numbers, traffic

BOTH = "ON DELETE CASCADE ON UPDATE CASCADE"
CHAIN = f"""
    CREATE TABLE p (id INT PRIMARY KEY, v INT);
    CREATE TABLE c (p INT, n INT, PRIMARY KEY (p, n), FOREIGN KEY (p) REFERENCES p (id) {BOTH});
    CREATE TABLE g (id INT PRIMARY KEY, p INT, n INT, FOREIGN KEY (p, n) REFERENCES c (p, n) {BOTH});
    CREATE TABLE o (p INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE SET NULL ON UPDATE SET NULL);
    INSERT INTO p VALUES (1, 0), (2, 0), (3, 0), (4, 0); INSERT INTO c SELECT id, 1 FROM p;
    INSERT INTO g SELECT p, p, n FROM c; INSERT INTO o SELECT id FROM p"""
CHANGES = """
    INSERT INTO c VALUES (1, 2); DELETE FROM p WHERE id = 1; UPDATE p SET id = id + 1 ORDER BY id DESC;
    UPDATE p SET v = 1; REPLACE INTO p VALUES (5, 9); INSERT INTO c VALUES (5, 5);
    SET foreign_key_checks = 0; DELETE FROM p WHERE id = 3; SET foreign_key_checks = 1"""


def test_chains_of_actions_need_no_new_copy_when_their_tables_are_synced(sync, source):
    source.execute(CHAIN)
    sync.write("".join(f"CREATE TABLE {name} AS TABLE src.{name};" for name in "cgo")).once()
    source.execute(CHANGES)

    assert sync.settle("c", "g", "o") == []
    assert [status.rows for status in sync.statuses] == [3, 2, 4]


def test_a_chain_through_a_table_that_is_not_synced_is_copied_again_only_when_it_acts(sync, source):
    source.execute(CHAIN)
    sync.write("CREATE TABLE g AS TABLE src.g").once()
    source.execute(
        "UPDATE p SET v = 5; ALTER TABLE p ADD w DATETIME DEFAULT NOW() FIRST;"
        "ALTER TABLE p CHANGE id ident INT; DELETE FROM c WHERE p = 4"
    )
    assert sync.settle("g") == []

    source.execute("DELETE FROM p WHERE ident = 1")
    sync.settle("g")


def test_a_tree_that_refers_to_itself_is_pruned(sync, source):
    source.execute(
        """CREATE TABLE t (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES t (id) ON DELETE CASCADE);
           INSERT INTO t VALUES (1, NULL), (2, 1), (3, 2), (4, 3), (5, 1), (6, NULL), (7, 6)"""
    )
    sync.once()
    source.execute("INSERT INTO t VALUES (8, 4); DELETE FROM t WHERE id IN (2, 6)")

    assert sync.settle() == []


def test_text_keys_cascade_as_their_collation_compares_them(sync, source):
    source.execute(
        f"""CREATE TABLE p (k VARCHAR(9) PRIMARY KEY) COLLATE utf8mb4_general_ci;
            CREATE TABLE c (id INT PRIMARY KEY, k VARCHAR(9), FOREIGN KEY (k) REFERENCES p (k) {BOTH})
              COLLATE utf8mb4_general_ci;
            INSERT INTO p VALUES ('elm'), ('oak'), ('été'), ('ash');
            INSERT INTO c VALUES (1, 'ELM'), (2, 'élm '), (3, 'Oak'), (4, 'ete'), (5, 'ash'), (6, NULL)"""
    )
    sync.once()
    source.execute(
        """DELETE FROM p WHERE k = 'elm'; UPDATE p SET k = 'fir' WHERE k = 'oak'; DELETE FROM p WHERE k = 'été';
           UPDATE p SET k = 'ASH' WHERE k = 'ash'"""
    )

    assert sync.settle() == []


def test_foreign_keys_that_come_and_go_are_followed(sync, source):
    source.execute(
        """CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE c (id INT PRIMARY KEY, p INT);
           INSERT INTO p VALUES (1), (2), (3); INSERT INTO c SELECT id, id FROM p"""
    )
    sync.once()
    source.execute(
        f"ALTER TABLE c ADD CONSTRAINT fk FOREIGN KEY (p) REFERENCES p (id) {BOTH}; DELETE FROM p LIMIT 1"
    )
    sync.settle()
    source.execute("RENAME TABLE p TO q; DELETE FROM q LIMIT 1")
    sync.settle()
    source.execute("ALTER TABLE c DROP FOREIGN KEY fk; DELETE FROM q")

    assert sync.settle() == []


def test_a_copy_is_right_while_actions_run_through_its_tables(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(CHAIN)
    source.execute(
        f"INSERT INTO p SELECT n + 10, 0 FROM {numbers(1000)}; INSERT IGNORE INTO c SELECT id, 1 FROM p"
    )
    source.execute("INSERT IGNORE INTO g SELECT p, p, n FROM c")
    sync.write(settings={"scan.incremental.snapshot.chunk.size": 100, "scan.snapshot.rows-per-second": 3000})
    writes = ["DELETE FROM p WHERE id = {n} + 10", "UPDATE p SET id = {n} + 9 WHERE id = 1000 - {n}"]
    with traffic(source, lambda n: "DO SLEEP(0.02); " + writes[n % 2].format(n=n)):
        sync.once()

    sync.settle()


# The types of the parent's and the child's column, their values, the parent's change, and the child's rows after.
STORED_UNLIKE_SHOWN = {
    "padded": ("CHAR(4)", "VARCHAR(6)", ["'ab'"], ["'ab'"], "SET k = 'x'", [(1, "x   ")]),
    "trimmed": ("VARCHAR(6)", "CHAR(4)", ["'ab'"], ["'ab'"], "SET k = 'x '", [(1, "x")]),
    "numbered": ("ENUM('a','b')", "ENUM('b','a')", ["'a'", "'b'"], ["'a'", "'b'"], "k = 'a'", [(1, "a")]),
    "zero": ("DATE", "DATE", ["'0000-00-00'"], ["'0000-00-00'", "NULL"], "TRUE", [(2, None)]),
    "nul": ("VARCHAR(4)", "VARCHAR(4)", ["'a\\0b'", "'c'"], ["'a\\0b'", "'c'"], "id = 1", [(2, "c")]),
    "ignored": ("VARCHAR(4)", "VARCHAR(4)", ["'ab'", "'c'"], ["'a\\0b'", "'c'"], "id = 1", [(2, "c")]),
    "filled": ("CHAR(2)", "VARCHAR(6)", ["'ab'"], ["'ab'"], "SET k = 'xy'", [(1, "xy")]),
}


def test_keys_cascade_as_innodb_stores_them(sync, source):
    for name, (parent, child, parents, children, _, _) in STORED_UNLIKE_SHOWN.items():
        source.execute(
            f"""CREATE TABLE {name}_p (id INT PRIMARY KEY, k {parent} UNIQUE) COLLATE utf8mb4_unicode_ci;
                CREATE TABLE {name} (id INT PRIMARY KEY, k {child},
                  FOREIGN KEY (k) REFERENCES {name}_p (k) {BOTH}) COLLATE utf8mb4_unicode_ci"""
        )
        for table, values in ((f"{name}_p", parents), (name, children)):
            listed = ", ".join(f"({id}, {value})" for id, value in enumerate(values, 1))
            source.execute(f"SET sql_mode = ''; INSERT INTO {table} VALUES {listed}")
    sync.once()
    for name, (*_, change, _) in STORED_UNLIKE_SHOWN.items():
        source.execute(
            f"UPDATE {name}_p {change}" if "SET" in change else f"DELETE FROM {name}_p WHERE {change}"
        )

    assert "filled" not in sync.once()
    for name, (*_, expected) in STORED_UNLIKE_SHOWN.items():
        assert sync.target.execute(f"SELECT * FROM {name}") == expected, name


def test_a_key_column_that_did_not_change_keeps_the_childs_spelling(sync, source):
    source.execute(
        f"""CREATE TABLE p (k VARCHAR(9), n INT, PRIMARY KEY (k, n)) COLLATE utf8mb4_general_ci;
            CREATE TABLE c (id INT PRIMARY KEY, k VARCHAR(9), n INT, FOREIGN KEY (k, n) REFERENCES p (k, n) {BOTH})
              COLLATE utf8mb4_general_ci;
            INSERT INTO p VALUES ('elm', 1); INSERT INTO c VALUES (1, 'ELM', 1)"""
    )
    sync.once()
    source.execute("UPDATE p SET n = 2")

    assert sync.settle() == []
    assert sync.target.execute("SELECT k, n FROM c") == [("ELM", 2)]
