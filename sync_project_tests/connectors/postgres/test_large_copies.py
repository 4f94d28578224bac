"""What is done otherwise for a large stage. Here every stage counts as large."""

import pytest

from harness.syncing import unlogged
from harness.waiting import wait_until
from sync_project.connectors.postgres import tables
from sync_project.connectors.postgres.names import destination_sql
from sync_project.connectors.postgres.sink import filling, merge_insert, written_keys
from sync_project.engine.snapshot.stage_writer import StageWriter

ROWS = [(1, "a", 10), (2, "b", 20), (3, "c", 30)]
INSERT = "INSERT INTO t SELECT * FROM src.o"
DEFINITIONS = """
    SELECT pg_get_indexdef(indexrelid), indisreplident, indisclustered, obj_description(indexrelid),
           conname, pg_get_constraintdef(c.oid), obj_description(c.oid)
    FROM pg_index LEFT JOIN pg_constraint c ON conindid = indexrelid WHERE indrelid = 't'::regclass ORDER BY 1, 5
"""


@pytest.fixture
def sync(mariadb_sync, monkeypatch):
    monkeypatch.setattr(filling, "LARGE_STAGE_BYTES", 0)
    mariadb_sync.source.execute(
        """CREATE TABLE o (id INT PRIMARY KEY, name VARCHAR(9), qty INT);
           INSERT INTO o VALUES (1, 'a', 10), (2, 'b', 20), (3, 'c', 30)"""
    )
    mariadb_sync.target.execute("CREATE TABLE t (id INT PRIMARY KEY, name TEXT, qty INT)")
    return mariadb_sync.write(INSERT)


def rows(sync):
    return sync.target.execute("SELECT * FROM t ORDER BY 1")


def indexes(sync):
    query = "SELECT indexrelid, relname FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = 't'::regclass"
    return set(sync.target.execute(query))


def rebuilt_by_a_copy(sync):
    """Their names. None may have changed in any other way."""
    before, defined = indexes(sync), sync.target.execute(DEFINITIONS)
    sync.once()
    assert sync.target.execute(DEFINITIONS) == defined
    assert set(ROWS) <= set(rows(sync))
    return {name for _, name in indexes(sync) - before}


@pytest.mark.parametrize("statement", [INSERT, "CREATE TABLE t AS TABLE src.o"])
def test_plain_indexes_come_back_as_they_were(sync, statement):
    sync.target.execute(
        """ALTER TABLE t ADD CONSTRAINT "one ""name"" $1" UNIQUE (name) INCLUDE (qty) WITH (fillfactor = 70);
           CREATE INDEX "By Qty" ON t (qty DESC NULLS LAST, name COLLATE "C" text_pattern_ops);
           CREATE VIEW v AS SELECT id FROM t"""
    )

    assert rebuilt_by_a_copy(sync.write(statement)) == {"t_pkey", 'one "name" $1', "By Qty"}
    assert sync.target.execute("SELECT count(*) FROM v") == [(3,)]


def test_an_index_with_more_to_it_than_its_definition_stays(sync):
    sync.target.execute(
        """CREATE VIEW counts_on_the_key AS SELECT id, name FROM t GROUP BY id;
           CREATE INDEX plain ON t (qty);
           CREATE INDEX commented ON t (qty); COMMENT ON INDEX commented IS 'why';
           ALTER TABLE t ADD CONSTRAINT explained UNIQUE (qty); COMMENT ON CONSTRAINT explained ON t IS 'why';
           ALTER TABLE t ADD EXCLUDE (qty WITH =);
           CREATE INDEX clustered ON t (qty); CLUSTER t USING clustered;
           CREATE UNIQUE INDEX identity ON t (id); ALTER TABLE t REPLICA IDENTITY USING INDEX identity;
           CREATE INDEX ON t (lower(name))"""
    )

    assert rebuilt_by_a_copy(sync) == {"plain"}


@pytest.mark.parametrize(
    "use",
    [
        "INSERT INTO t VALUES (9, 'theirs', 0)",
        "CREATE PUBLICATION p FOR TABLE t",
        "CREATE TABLE child (id INT REFERENCES t)",
        "CREATE TRIGGER x BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    ],
)
def test_a_table_in_use_keeps_its_indexes(sync, use):
    sync.target.execute(f"CREATE INDEX ON t (qty); {use}")

    assert rebuilt_by_a_copy(sync) == set()


def test_a_reader_is_not_waited_for(sync):
    with sync.target.server.connect(sync.target.name) as reader, reader.transaction():
        reader.execute("SELECT FROM t")
        assert rebuilt_by_a_copy(sync) == set()

    assert not sync.seen.notices


def test_rows_that_an_index_refuses_leave_the_table_as_it_was(sync):
    sync.target.execute("CREATE UNIQUE INDEX one_name ON t (name)")
    sync.source.execute("UPDATE o SET name = 'a' WHERE id = 2")
    before = indexes(sync)

    assert 'violates unique constraint "one_name"' in sync.attempt()["o"]
    assert (rows(sync), indexes(sync)) == ([], before)

    sync.source.execute("UPDATE o SET name = 'b' WHERE id = 2")
    sync.once(copy_again=True)
    assert rows(sync) == ROWS


def assert_keys_were_noted(sync):
    sync.source.execute(f"DELETE FROM o WHERE id = 1; {unlogged('DELETE FROM o WHERE id = 2')}")
    assert sync.once() == []
    assert rows(sync) == ROWS[1:]
    sync.once(copy_again=True)
    assert rows(sync) == ROWS[2:]
    assert len(sync.state("SELECT FROM pg_tables WHERE tablename ~ '^stage'")) == 1


@pytest.mark.parametrize("connects", [True, False])
def test_keys_are_noted_on_a_second_connection_if_there_is_one(sync, monkeypatch, connects):
    def note_if_let_in(*arguments):
        sync.target.server.execute(f"ALTER DATABASE {sync.target.name} ALLOW_CONNECTIONS {connects}")
        outcomes.append(note_apart(*arguments))
        sync.target.server.execute(f"ALTER DATABASE {sync.target.name} ALLOW_CONNECTIONS true")
        return outcomes[-1]

    note_apart, outcomes = written_keys._note_apart, []
    monkeypatch.setattr(written_keys, "_note_apart", note_if_let_in)
    sync.once()

    assert outcomes == [connects]
    assert_keys_were_noted(sync)


def test_keys_that_were_noted_for_a_copy_that_had_to_wait_are_noted_anew(sync, monkeypatch):
    def note_then_change(*arguments):
        assert note_apart(*arguments)
        sync.source.execute("INSERT IGNORE INTO o VALUES (4, 'd', 40)")
        return True

    note_apart = written_keys._note_apart
    monkeypatch.setattr(written_keys, "_note_apart", note_then_change)
    with sync.target.server.connect(sync.target.name) as other:
        other.execute("BEGIN; LOCK TABLE t IN SHARE MODE")
        with sync.following():
            wait_until(lambda: "waits for a lock" in str(sync.state("SELECT state FROM _sync.units")))
            other.execute("COMMIT")
            wait_until(lambda: len(rows(sync)) == 4)

    sync.source.execute("DELETE FROM o WHERE id = 4")
    assert_keys_were_noted(sync)


def test_rows_of_others_that_are_ignored_are_not_noted(sync):
    sync.target.execute("INSERT INTO t VALUES (1, 'theirs', 0)")
    sync.write("INSERT INTO t /*+ OPTIONS('mutatetype' = 'insertorignore') */ SELECT * FROM src.o").once()
    sync.source.execute("DELETE FROM o WHERE id < 3")

    assert sync.once() == []
    assert rows(sync) == [(1, "theirs", 0), ROWS[2]]


@pytest.mark.parametrize(("change", "key"), [("DO 1", ()), ("UPDATE o SET qty = 0", ("_sync_source_id",))])
def test_a_stage_of_results_is_indexed_only_for_a_change(sync, monkeypatch, change, key):
    def change_then_seal(*arguments):
        sync.source.execute(change)
        seal(*arguments)

    def inspect_then_publish(session, lease, stage, *rest):
        keys.append(tables.inspect(session, destination_sql(stage)).key)
        return publish(session, lease, stage, *rest)

    seal, publish, keys = StageWriter.seal, merge_insert.merge_insert, []
    monkeypatch.setattr(StageWriter, "seal", change_then_seal)
    monkeypatch.setattr(merge_insert, "merge_insert", inspect_then_publish)
    sync.once()

    assert keys == [key]
    assert rows(sync) == sync.source.execute("SELECT * FROM o ORDER BY id")
