"""The small writes of a batch go together, and what fails among them is still told of its own table."""

import pytest

from harness.distance import DistantPort
from harness.syncing import numbers
from sync_project.connectors.postgres.sink import pipelining, small_writes
from sync_project.engine.stream import streamer


@pytest.fixture(params=["text", "binary"])
def either_form(request, monkeypatch):
    """A write in binary is also under way while the next ones are made ready."""
    if request.param == "binary":
        monkeypatch.setattr(small_writes, "BINARY_FROM_BYTES", 0)


def make(sync, names, columns="n INT, v VARCHAR(9)"):
    for name in names:
        sync.source.execute(
            f"CREATE TABLE {name} (id INT PRIMARY KEY, {columns}); INSERT INTO {name} (id) VALUES (1), (2), (3)"
        )
    sync.once()


def in_one_transaction(sync, names, statements):
    sync.source.execute(f"BEGIN; {'; '.join(statements.format(name) for name in names)}; COMMIT")


def rows_counted(sync):
    return dict(sync.state("SELECT table_name, (counters::json ->> 'rows')::int FROM _sync.units"))


@pytest.mark.parametrize("tables", [1, 12])
def test_a_batch_takes_three_round_trips_however_many_tables_it_has(mariadb_sync, tables):
    sync, names = mariadb_sync, [f"t{n}" for n in range(tables)]
    make(sync, names)
    changes = "UPDATE {0} SET n = 5 WHERE id = 1; DELETE FROM {0} WHERE id = 2; INSERT INTO {0} (id) VALUES (4), (5)"
    in_one_transaction(sync, names, changes)
    with DistantPort(sync.target.server.port, 0.002) as distant:
        assert sync.write(target_options={"endpoint": f"127.0.0.1:{distant.port}"}).settle() == []
    trips = max(distant.connections, key=len)
    (writing,) = [number for number, sent in enumerate(trips) if b'INSERT INTO "public"' in sent]
    assert b"BEGIN" in trips[writing - 1] and b"COMMIT" in trips[writing + 1]
    assert rows_counted(sync) == dict.fromkeys(names, 4)


def test_a_row_that_does_not_fit_parks_only_its_table_and_is_named(mariadb_sync, either_form):
    sync = mariadb_sync
    make(sync, "abc")
    sync.target.execute("ALTER TABLE b ALTER v TYPE varchar(2)")
    in_one_transaction(sync, "abc", "INSERT INTO {0} VALUES (7, 1, 'too long')")
    sync.attempt()
    history = sync.state("SELECT table_name, event FROM _sync.history WHERE event LIKE '%does not fit%'")
    assert history[0][0] == "b" and "The row with id = 7 does not fit public.b" in history[0][1]
    assert {name for name, _ in history} == {"b"} and not {"a", "c"} & set(sync.seen.copied)
    assert not sync.differences("a", "c")
    assert sync.target.execute("SELECT v FROM b WHERE id = 7") != [("to",)]


def test_a_lock_is_blamed_on_its_table_when_another_table_sends_the_write(mariadb_sync, either_form):
    sync = mariadb_sync
    sync.source.execute("CREATE TABLE keyless (n INT); INSERT INTO keyless VALUES (1)")
    make(sync, "ab")
    with sync.following() as seen:
        with sync.target.server.connect(sync.target.name) as other:
            other.execute("BEGIN; SELECT * FROM b FOR UPDATE")
            in_one_transaction(sync, ["a", "b", "keyless"], "UPDATE {0} SET n = 2")
            sync.wait_until_equal("a", "keyless")
        sync.wait_until_equal()
    waits = sync.state("SELECT table_name, event FROM _sync.history WHERE event LIKE '%lock%'")
    assert [name for name, _ in waits] == ["b"] and "A row is locked by" in waits[0][1]
    assert seen.copied == []


def test_a_fault_after_writes_have_begun_undoes_them_and_keeps_the_connection(mariadb_sync, either_form):
    sync = mariadb_sync
    sync.write("CREATE TABLE a AS TABLE src.a; CREATE TABLE b AS TABLE src.b ADD COLUMN share AS 1 / n")
    make(sync, "ab")
    in_one_transaction(sync, "ab", "UPDATE {0} SET n = 0 WHERE id = 1; INSERT INTO {0} (id) VALUES (7)")
    assert list(sync.attempt()) == ["b"] and sync.seen.notices == []
    assert not sync.differences("a") and rows_counted(sync)["a"] == 4


def test_a_slow_trigger_is_blamed_on_its_table(mariadb_sync, monkeypatch):
    sync, appliers = mariadb_sync, []
    make(sync, "abc")
    sync.target.execute(
        """CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';
           CREATE TRIGGER slow AFTER UPDATE ON b EXECUTE FUNCTION slow()"""
    )
    in_one_transaction(sync, "abc", "UPDATE {0} SET n = 2")
    applier = streamer.Applier
    monkeypatch.setattr(
        streamer, "Applier", lambda *a, **k: appliers.append(applier(*a, **k)) or appliers[-1]
    )
    sync.settle()
    (seconds,) = [each.seconds for each in appliers if each.seconds]
    assert max(seconds, key=seconds.get).mapping.table.name == "b"


def test_a_table_that_only_copy_can_write_gets_its_rows(mariadb_sync):
    sync = mariadb_sync
    make(sync, "ab")
    sync.target.execute("ALTER TABLE b ALTER id ADD GENERATED ALWAYS AS IDENTITY")
    in_one_transaction(sync, "ab", "INSERT INTO {0} (id) VALUES (7)")
    assert sync.settle() == []
    assert rows_counted(sync) == {"a": 4, "b": 4}


def test_texts_stay_whole_in_an_array(mariadb_sync):
    sync = mariadb_sync
    make(sync, "a", "v TEXT, b BLOB")
    for id, text in enumerate(["NULL", "", " a ", '"', "\\", '\\"', "{1,2}", "a\nb", "$1", "é😀", None], 4):
        sync.source.execute("INSERT INTO a VALUES (%s, %s, %s)", [id, text, text])
    assert sync.settle() == []


def test_prepared_statements_follow_a_wider_column_past_their_limit(mariadb_sync, monkeypatch):
    monkeypatch.setattr(pipelining, "_MOST_PREPARED", 6)
    sync = mariadb_sync
    make(sync, "abcd", "d FLOAT")
    with sync.following() as seen:
        in_one_transaction(sync, "abcd", "UPDATE {0} SET d = 1.5")
        sync.wait_until_equal()
        sync.source.execute("ALTER TABLE d MODIFY d DOUBLE")
        in_one_transaction(sync, "dcba", "UPDATE {0} SET d = d + 1e-12")
        sync.wait_until_equal()
    assert seen.copied == []


@pytest.mark.parametrize("retyped", [False, True])
def test_hundreds_of_updates_go_in_binary_and_bring_the_rows_that_the_table_lacks(mariadb_sync, retyped):
    sync = mariadb_sync
    sync.source.execute(
        f"""CREATE TABLE a (id INT PRIMARY KEY, v VARCHAR(200), d DECIMAL(9, 2), at DATETIME(3), f BOOL, b BIT(3));
            INSERT INTO a (id) SELECT n FROM {numbers(700)}"""
    )
    sync.once()
    sync.target.execute("DELETE FROM a WHERE id IN (5, 6)" + "; ALTER TABLE a ALTER v TYPE text" * retyped)
    in_one_transaction(
        sync,
        "a",
        """UPDATE {0} SET v = REPEAT('é', 100), d = id / 7, at = NOW(3), f = id % 2, b = id % 8 WHERE id > 2;
           DELETE FROM {0} WHERE id = 7; INSERT INTO {0} (id) VALUES (1000)""",
    )
    with DistantPort(sync.target.server.port, 0) as distant:
        assert sync.write(target_options={"endpoint": f"127.0.0.1:{distant.port}"}).settle() == []
    assert any(b"unnest(COALESCE" in sent for trips in distant.connections for sent in trips)
