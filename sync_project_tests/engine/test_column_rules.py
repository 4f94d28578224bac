"""Columns that are left out or hashed."""

import hashlib

import pytest

from harness.syncing import numbers, unlogged
from sync_project.model.errors import SyncError
from sync_project.operations.check import check

SALT = {"columns.hash.salt": "pepper"}


def digest(text):
    return hashlib.sha256(f"pepper{text}".encode()).hexdigest()


def everything(sync):
    """All that the target database holds, and that the last run said."""
    tables = sync.target.execute(
        "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE schemaname IN ('public', '_sync')"
    )
    return str(
        [sync.target.execute(f"SELECT t::text FROM {name} t") for (name,) in tables] + sync.seen.events
    )


def test_a_rule_follows_its_column_through_renames_and_holds_for_new_ones(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        """CREATE TABLE staff (id INT PRIMARY KEY, name VARCHAR(9), Password VARCHAR(9));
           INSERT INTO staff VALUES (1, 'a', 'hunter1'); CREATE TABLE cards (id INT PRIMARY KEY, pin VARCHAR(9))"""
    )
    sync.write(settings={"columns.exclude": r"STAFF\.password, .*\.pin[0-9]{0,2}"})
    assert sorted(each.seen.view.excluded for each in check(sync.plan).mappings) == [("Password",), ("pin",)]
    sync.once()
    for change, copied in (
        ("ALTER TABLE staff CHANGE Password phrase VARCHAR(9), ADD pin1 VARCHAR(9) DEFAULT 'hunter2'", []),
        ("INSERT INTO staff VALUES (2, 'b', 'hunter3', 'hunter4'); ALTER TABLE staff ADD desk INT", []),
        ("ALTER TABLE staff CHANGE phrase word VARCHAR(8)", ["staff"]),
        ("RENAME TABLE staff TO people", ["people"]),
    ):
        source.execute(change)
        assert sync.once() == copied
        assert "hunter" not in everything(sync)
    assert list(sync.columns("people")) == ["id", "name", "desk"]
    assert sync.verify() == [] and not check(sync.plan).problems

    source.execute(unlogged("ALTER TABLE people CHANGE word other VARCHAR(8)"))
    source.execute("ALTER TABLE people MODIFY name VARCHAR(3)")
    assert "whether that was a rename" in sync.attempt()["people"]
    assert "hunter" not in everything(sync)


def test_a_resync_takes_a_column_that_may_be_a_covered_one_only_after_the_warning(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute("CREATE TABLE t (id INT PRIMARY KEY, pin TEXT); INSERT INTO t VALUES (1, 'hunter1')")
    sync.write(settings={"columns.exclude": "t.pin"}).once()
    source.execute(unlogged("ALTER TABLE t CHANGE pin code TEXT"))
    assert "whether that was a rename" in sync.attempt(copy_again=True)["t"]
    assert sync.attempt() and "hunter" not in everything(sync)
    assert sync.once(copy_again=True) == ["t"] and list(sync.columns("t")) == ["id", "code"]


def test_a_hash_is_that_of_the_text_that_the_source_prints(sync):
    columns = {
        "i BIGINT UNSIGNED": "18446744073709551615",
        "flag TINYINT(1)": "1",
        "d DECIMAL(12, 10)": "0.0000000010",
        "f DOUBLE": "1.5e300",
        **{
            f"f{n} DOUBLE": value
            for n, value in enumerate(
                ["12345678901.5", "1e14", "1e15", "1234567890123456.5", "1e-15", "1e-16"]
            )
        },
        "s VARCHAR(9) CHARSET latin1": "'é'",
        "b VARBINARY(4)": "x'00ff'",
        "day DATE": "'2024-02-29'",
        "at DATETIME(2)": "'2024-02-29 01:02:03.40'",
        "span TIME(1)": "'-100:00:00.5'",
        "doc JSON": """'{"a": [1, 2.5, "é"]}'""",
        "missing INT": "NULL",
    }
    names, values = [column.split()[0] for column in columns], ", ".join(columns.values())
    sync.source.execute(
        f"CREATE TABLE t (id INT PRIMARY KEY, {', '.join(columns)}); INSERT INTO t VALUES (1, {values})"
    )
    sync.write(settings={"columns.hash": r"t\.(?!id$).*", **SALT}).once()
    sync.source.execute(f"INSERT INTO t VALUES (2, {values})")
    assert sync.once() == [] and sync.verify() == []
    texts = (name if name == "b" else f"CONVERT({name} USING utf8mb4)" for name in names)
    hashes = ", ".join(f"SHA2(CONCAT('pepper', {text}), 256)" for text in texts)
    wanted = sync.source.execute(f"SELECT {hashes} FROM t")
    assert sync.target.execute(f"SELECT {', '.join(names)} FROM t") == list(wanted)


def test_a_hashed_key_joins_cascades_and_is_mended_without_showing(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        f"""CREATE TABLE users (ssn BIGINT PRIMARY KEY, n INT);
            INSERT INTO users SELECT 777777777700 + n, n FROM {numbers(30)};
            CREATE TABLE cards (id INT PRIMARY KEY, ssn BIGINT,
                                FOREIGN KEY (ssn) REFERENCES users (ssn) ON DELETE CASCADE);
            INSERT INTO cards VALUES (1, 777777777701), (2, 777777777702)"""
    )
    sync.write(
        settings={"columns.hash": r".*\.ssn", "scan.incremental.snapshot.chunk.size": 10, **SALT}
    ).once()
    sync.target.execute(
        """CREATE TABLE bounds (LIKE _sync.chunks);
           CREATE RULE noted AS ON INSERT TO _sync.chunks DO ALSO INSERT INTO public.bounds VALUES (NEW.*)"""
    )
    source.execute("DELETE FROM users WHERE n = 1")
    assert sync.once() == []
    assert sync.target.execute("SELECT id, ssn, n FROM cards JOIN users USING (ssn)") == [
        (2, digest(777777777702), 2)
    ]
    source.execute(unlogged("UPDATE users SET n = -1 WHERE n = 5"))
    assert digest(777777777705) in str(sync.verify()) and sync.repair() == []
    assert len(sync.target.execute("SELECT * FROM bounds")) >= 3 and "7777777777" not in everything(sync)


@pytest.mark.parametrize("keeping", [{}, {"sink.soft-delete": "true"}, {"sink.mode": "history"}])
def test_a_new_rule_removes_the_values_that_are_there(mariadb_sync, keeping):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        r"""CREATE TABLE t (mail VARCHAR(9) PRIMARY KEY, word VARCHAR(9), old VARCHAR(9), n INT);
            INSERT INTO t VALUES ('hunter1', 'hunter\0', 'hunter3', 1), ('hunter4', 'hunter5', 'hunter6', 2);
            CREATE TABLE gone (id INT PRIMARY KEY, mail VARCHAR(9), word VARCHAR(9));
            INSERT INTO gone VALUES (1, 'hunter1', 'hunter7')"""
    )
    sync.write(settings=keeping).once()
    source.execute("DELETE FROM t WHERE n = 2; ALTER TABLE t DROP old; DROP TABLE gone")
    sync.once()
    sync.write(
        settings={"columns.exclude": r".*\.word, t.old", "columns.hash": r".*\.mail", **SALT, **keeping}
    ).once()
    assert "hunter" not in everything(sync)
    assert sync.target.execute("SELECT mail FROM gone") == [(digest("hunter1"),)]
    rows = [(digest("hunter1"), 1), (digest("hunter4"), 2)][: 2 if keeping else 1]
    assert sync.target.execute("SELECT mail, n FROM t ORDER BY n") == rows
    assert sync.verify() == []


def test_mistaken_rules_are_refused_before_anything_is_copied(mariadb_sync):
    sync = mariadb_sync
    sync.source.execute("CREATE TABLE staff (id INT PRIMARY KEY, name TEXT, password TEXT)")
    for settings, message in (
        ({"columns.exclude": "staff.pasword"}, "matches no column. Did you mean `staff.password`"),
        ({"debezium.column.exclude.list": "staff.password"}, "database.table.column"),
        ({"columns.hash": "staff.password"}, "columns.hash.salt"),
        ({"columns.exclude": "*.password"}, "not a valid regular expression"),
    ):
        with pytest.raises(SyncError, match=message):
            sync.write(settings=settings).once()
    assert "is in the key" in sync.write(settings={"columns.exclude": "staff.id"}).attempt()["staff"]
    assert sync.columns("staff") == {}
    sync.write(settings={"debezium.column.include.list": f"{sync.source.name}.staff.name"}).once()
    assert list(sync.columns("staff")) == ["id", "name"]


def test_a_new_rule_hashes_a_table_that_may_not_be_copied_again(mariadb_sync):
    sync, limit = mariadb_sync, {"scan.recopy.max-rows": 1}
    sync.source.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, mail TEXT); INSERT INTO t VALUES (1, 'hunter1'), (2, NULL)"
    )
    sync.write(settings=limit).once()
    assert sync.write(settings={"columns.hash": "t.mail", **SALT, **limit}).once() == []
    assert "hunter" not in everything(sync) and sync.verify() == []


def test_labels_and_generated_columns_give_no_covered_value_away(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        """CREATE TABLE staff (id INT PRIMARY KEY, illness ENUM('hunter1', 'hunter2'), roles SET('hunter3', 'hunter4'),
                               mail VARCHAR(9), login VARCHAR(9) AS (LOWER(Mail)), copy VARCHAR(9) AS (login),
                               note VARCHAR(30) AS (CONCAT(mail, illness)), next INT AS (id + 1));
           CREATE TABLE desks (id INT PRIMARY KEY, owner INT,
                               FOREIGN KEY (owner) REFERENCES staff (id) ON DELETE CASCADE);
           INSERT INTO staff (id, illness, roles, mail) VALUES (1, 1, 1, 'hunter5'); INSERT INTO desks VALUES (1, 1)"""
    )
    sync.write(
        settings={"columns.exclude": "staff.illness", "columns.hash": "staff.(roles|mail)", **SALT}
    ).once()
    for change in (
        "INSERT INTO staff (id, illness, roles, mail) VALUES (2, 2, 3, 'Hunter6'); DELETE FROM staff WHERE id = 1",
        "ALTER TABLE staff MODIFY roles SET('hunter3', 'hunter4', 'hunter7'); UPDATE staff SET roles = 5",
        "ALTER TABLE staff DROP note; ALTER TABLE staff MODIFY illness ENUM('hunter1', 'hunter2', 'hunter8')",
        "UPDATE staff SET illness = 3, roles = 6",
    ):
        source.execute(change)
        assert sync.once() == [] and "hunter" not in everything(sync).lower()
    hashes = map(digest, ["hunter4,hunter7", "Hunter6", "hunter6", "hunter6"])
    assert sync.target.execute("SELECT * FROM staff") == [(2, *hashes, 3)]
    assert sync.verify() == []


def test_a_table_with_no_key_is_followed_and_compared_through_its_covered_labels(mariadb_sync):
    sync, source = mariadb_sync, mariadb_sync.source
    source.execute(
        """CREATE TABLE visits (illness ENUM('hunter1', 'hunter2'), ward ENUM('hunter3', 'hunter4'), n INT);
           INSERT INTO visits VALUES (1, 1, 1), (2, 1, 1), (2, 2, 2)"""
    )
    sync.write(settings={"columns.exclude": "visits.illness", "columns.hash": "visits.ward", **SALT}).once()
    source.execute("DELETE FROM visits WHERE illness = 1; UPDATE visits SET ward = 1 WHERE n = 2")

    assert sync.once() == [] and sync.verify() == [] and "hunter" not in everything(sync)
    assert sorted(sync.target.execute("SELECT * FROM visits")) == [(digest("hunter3"), n) for n in (1, 2)]
    source.execute(unlogged("UPDATE visits SET ward = 2 WHERE n = 2"))
    assert sync.verify() != []


@pytest.mark.parametrize(
    ("added", "rules", "names"),
    [
        ("", {}, ["id", "old"]),
        ("", {"columns.hash": "t.mail", **SALT}, ["id", "old"]),
        ("ADD COLUMN loud AS UPPER('x')", {"columns.exclude": "t.mail"}, ["id", "old", "loud"]),
    ],
)
def test_a_column_that_the_script_no_longer_computes_keeps_no_values(mariadb_sync, added, rules, names):
    sync, script = mariadb_sync, "CREATE TABLE t WITH ('sink.soft-delete' = 'true') AS TABLE src.t "
    sync.source.execute(
        """CREATE TABLE t (id INT PRIMARY KEY, mail TEXT, old INT);
           INSERT INTO t VALUES (1, 'hunter1', 1), (2, 'hunter2', 2)"""
    )
    sync.write(script + "ADD COLUMN loud AS UPPER(mail)").once()
    sync.source.execute("DELETE FROM t WHERE id = 1")
    sync.once()
    sync.source.execute("ALTER TABLE t DROP old")
    sync.write(script + added, rules).once()
    assert "HUNTER" not in everything(sync) and sync.verify() == []
    assert [name for name in sync.columns("t") if name not in ("mail", "_deleted_at")] == names
