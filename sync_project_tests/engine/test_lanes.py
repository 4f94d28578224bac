"""One table's trouble holds up no other, and costs it no new copy."""

from contextlib import ExitStack
from random import Random
from threading import Event

import pytest

from harness.syncing import numbers, traffic
from harness.waiting import wait_until
from sync_project.engine.runtime import lanes, request_progress, side_lane
from sync_project.engine.state import lifecycle
from sync_project.engine.stream import applier, streamer
from sync_project.engine.stream.streamer import Streamer
from sync_project.model.errors import SyncError
from sync_project.operations.health import read_health
from sync_project.operations.status import read_status
from sync_project_tests.engine.test_following import BANK, TOTAL, transfer


@pytest.fixture
def source(mariadb_source):
    """Nothing here depends on the flavour."""
    return mariadb_source


@pytest.fixture
def pair(sync, source):
    source.execute(
        """CREATE TABLE held (id INT PRIMARY KEY, n INT); CREATE TABLE free LIKE held;
           INSERT INTO held VALUES (1, 0), (2, 0)"""
    )
    sync.once()
    return sync


def blocked(sync):
    return {each.mapping.table.name: each.note for each in read_status(sync.plan).mappings if each.is_blocked}


def holding(sync, statement):
    connection = sync.target.server.connect(sync.target.name, autocommit=False)
    connection.execute(statement)
    return connection


@pytest.mark.parametrize(
    ("lock", "change"),
    [
        ("SELECT * FROM held", "ALTER TABLE held ADD x INT DEFAULT 1"),
        (
            "SELECT * FROM held",
            "TRUNCATE held; ALTER TABLE held MODIFY n CHAR(2); INSERT INTO held VALUES (3, 'c')",
        ),
        ("SELECT * FROM held WHERE id = 1 FOR UPDATE", "UPDATE held SET n = 1"),
    ],
)
def test_a_locked_table_stays_whole_says_so_and_lets_the_others_go_on(pair, source, target, lock, change):
    with holding(pair, lock) as holder, pair.following():
        source.execute(f"{change}; INSERT INTO free VALUES (1, 1)")
        pair.wait_until_equal("free")
        notes = wait_until(lambda: blocked(pair))
        source.execute("INSERT INTO free VALUES (2, 2)")
        pair.wait_until_equal("free")

        assert list(notes) == ["held"] and str(holder.info.backend_pid) in notes["held"]
        failing = [f.message for t in read_health(pair.plan).mappings for f in t.findings if not f.passed]
        assert len(failing) == 1 and failing[0].startswith("Blocked")
        assert {row[1] for row in target.execute("SET statement_timeout = '20s'; TABLE held")} <= {0}
        holder.rollback()
        pair.wait_until_equal()
        wait_until(lambda: not blocked(pair))


@pytest.mark.parametrize(
    ("lock", "change"),
    [
        ("LOCK {}", "UPDATE {} SET n = 1"),
        ("SELECT * FROM {} FOR UPDATE", "UPDATE {} SET n = 1"),
        ("TABLE {}", "ALTER TABLE {} ADD x INT"),
    ],
)
def test_tables_that_are_locked_together_leave_together(sync, source, monkeypatch, lock, change):
    names, undone, delay = [f"t{n}" for n in range(6)], [], Streamer._delay
    for name in (*names, "free"):
        source.execute(f"CREATE TABLE {name} (id INT PRIMARY KEY, n INT); INSERT INTO {name} VALUES (1, 0)")
    sync.once()

    def counting(self, error):
        undone.extend([error] * self.guards)
        delay(self, error)

    monkeypatch.setattr(Streamer, "_delay", counting)
    source.execute("; ".join([*map(change.format, names), "UPDATE free SET n = 1"]))
    with (
        holding(sync, "TABLE free; " + "; ".join(map(lock.format, names))) as holder,
        sync.following() as seen,
    ):
        sync.wait_until_equal("free")
        notes = blocked(sync)

        assert sorted(notes) == names and all(str(holder.info.backend_pid) in note for note in notes.values())
        assert len(undone) < len(names) - 1
        holder.rollback()
        sync.wait_until_equal()
    assert seen.copied == []


def test_a_table_that_was_blocked_when_its_worker_died_rejoins_with_no_new_copy(pair, source):
    with holding(pair, "LOCK held"), pair.process():
        source.execute("UPDATE held SET n = 1; INSERT INTO free VALUES (1, 1)")
        wait_until(lambda: blocked(pair))
    source.execute("BEGIN; UPDATE held SET n = n + 1; UPDATE free SET n = n + 1; COMMIT")

    assert pair.settle() == []
    assert not blocked(pair)
    source.execute("UPDATE free SET n = n + 1")
    assert pair.settle() == []
    assert pair.state("SELECT count(DISTINCT checkpoint) FROM _sync.units") == [(1,)]


def test_a_lock_at_the_source_holds_up_only_the_table_that_has_to_be_copied(pair, source):
    with source.server.connect(source.name) as loader, pair.following():
        pair.wait_until_equal()
        for statement in ("CREATE TABLE loaded LIKE held", "LOCK TABLES loaded WRITE"):
            loader.cursor().execute(statement)
        loader.cursor().execute("INSERT INTO loaded VALUES (1, 1)")
        for n in range(3):
            source.execute(f"INSERT INTO free VALUES ({n}, 1)")
            pair.wait_until_equal("free")
        loader.cursor().execute("UNLOCK TABLES")
        pair.wait_until_equal()


def test_a_run_that_waits_too_long_for_a_lock_fails_and_has_synced_the_rest(pair, source, monkeypatch):
    monkeypatch.setattr(request_progress, "LOCK_PATIENCE_SECONDS", 1)
    source.execute("UPDATE held SET n = 1; INSERT INTO free VALUES (1, 1)")
    with holding(pair, "LOCK held"), pytest.raises(SyncError, match=r"Blocked: .*held waits for a lock"):
        pair.once()

    assert not pair.differences("free")
    assert pair.settle() == []


def test_tables_in_step_tear_no_transaction_under_kills_beside_a_blocked_table(pair, source, target):
    source.execute(BANK)
    pair.once()
    random, totals = Random(2), set()

    def logged():
        ((total, count),) = target.execute(TOTAL)
        totals.add(total)
        return count

    with traffic(source, lambda n: transfer(n).replace("COMMIT", "UPDATE held SET n = n + 1; COMMIT")):
        for round in range(4):
            goal = logged() + random.randrange(100, 300)
            with holding(pair, "LOCK held" if round % 2 else "SELECT 1"), pair.process():
                wait_until(lambda goal=goal: logged() > goal)

    assert totals == {4000}
    assert pair.settle() == []


def test_a_long_cascade_is_done_beside_the_stream_with_no_new_copy(sync, source, monkeypatch):
    monkeypatch.setattr(applier, "QUICK_ROWS", 100)
    source.execute(
        f"""CREATE TABLE parent (id INT PRIMARY KEY); CREATE TABLE free LIKE parent; INSERT INTO parent VALUES (0), (1);
            CREATE TABLE child (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES parent (id) ON DELETE CASCADE);
            INSERT INTO child SELECT n, n % 2 FROM {numbers(1000)}"""
    )
    sync.once()
    with sync.following() as seen:
        source.execute("DELETE FROM parent WHERE id = 1; INSERT INTO free VALUES (1)")
        sync.wait_until_equal()

    assert seen.copied == []
    assert sync.settle() == []


def test_the_tables_of_a_huge_transaction_take_it_together_beside_the_stream(
    pair, source, target, monkeypatch
):
    source.execute("CREATE TABLE large (id INT PRIMARY KEY, v LONGBLOB)")
    pair.once()
    monkeypatch.setattr(applier, "QUICK_TRANSACTION_BYTES", 1 << 20)
    gate, apply = Event(), applier.Applier.apply

    def gated(self, events):
        if any(self.tasks[event.task].mapping.table.name == "large" for event in events):
            gate.wait()
        apply(self, events)

    monkeypatch.setattr(applier.Applier, "apply", gated)
    with pair.following() as seen, ExitStack() as stack:
        stack.callback(gate.set)
        source.execute(
            f"""BEGIN; INSERT INTO large SELECT n, REPEAT('x', 1000000) FROM {numbers(20)};
                UPDATE held SET n = 1; COMMIT; INSERT INTO free VALUES (1, 1)"""
        )
        pair.wait_until_equal("free")
        behind = {each.mapping.table.name for each in read_status(pair.plan).mappings if "MB" in each.note}

        assert behind == {"large", "held"} and target.execute("SELECT sum(n) FROM held") == [(0,)]
        gate.set()
        pair.wait_until_equal()
    assert seen.copied == []


def test_many_impossible_dates_are_written_beside_the_stream(pair, source, monkeypatch):
    source.execute("CREATE TABLE dated (id INT PRIMARY KEY, d DATE)")
    pair.once()
    monkeypatch.setattr(applier, "QUICK_ROWS", 10)
    reasons, start = [], side_lane.SideLane
    monkeypatch.setattr(
        lanes,
        "SideLane",
        lambda lent, delay, *rest: reasons.append(delay.reason) or start(lent, delay, *rest),
    )
    with pair.following():
        source.execute(f"SET sql_mode = ''; INSERT INTO dated SELECT n, '2020-00-01' FROM {numbers(11)}")
        pair.wait_until_equal()

    assert reasons == ["public.dated is taking many values that have to be altered."]


def test_slow_tables_that_fill_the_side_lanes_let_another_have_its_turn(pair, source, target, monkeypatch):
    monkeypatch.setattr(lanes, "_MOST_LANES", 1)
    monkeypatch.setattr(lanes, "_RECALL_SECONDS", 0)
    monkeypatch.setattr(side_lane, "_CALM_SECONDS", 3600)
    monkeypatch.setattr(streamer, "_SLOW_SECONDS", -1)
    source.execute("CREATE TABLE third LIKE held")
    pair.once()
    with pair.following():
        for table in ("held", "free"):
            source.execute(f"INSERT INTO {table} VALUES (7, 0)")
            wait_until(lambda table=table: f"{table} is slow" in str(read_status(pair.plan).mappings))
        source.execute("UPDATE held SET n = 1; UPDATE free SET n = 1")

        pair.wait_until_equal()


def test_parked_tables_that_a_foreign_key_joins_are_tried_again_together(pair, source, target, monkeypatch):
    source.execute("INSERT INTO free VALUES (1, 1)")
    pair.once()
    target.execute(
        """ALTER TABLE free ADD FOREIGN KEY (n) REFERENCES held, ADD CONSTRAINT low CHECK (n < 3);
           ALTER TABLE held ADD CONSTRAINT low CHECK (id < 3)"""
    )
    source.execute("BEGIN; UPDATE held SET id = 3 WHERE id = 1; UPDATE free SET n = 3; COMMIT")
    monkeypatch.setattr(lifecycle, "_FIRST_WAIT_SECONDS", 3600)
    assert len(pair.attempt()) == 2
    with monkeypatch.context() as patch:
        patch.setattr(lifecycle, "_FIRST_WAIT_SECONDS", 0)
        assert pair.write("CREATE TABLE held AS TABLE src.held;").attempt()
    target.execute("ALTER TABLE free DROP CONSTRAINT low; ALTER TABLE held DROP CONSTRAINT low")

    with pair.write().following():
        pair.wait_until_equal()


def test_a_small_table_that_is_swapped_again_and_again_is_never_parked(sync, source, target):
    source.execute("CREATE TABLE t (n INT PRIMARY KEY); INSERT INTO t VALUES (0)")
    sync.write("CREATE TABLE t AS TABLE src.t;").once()
    with sync.following() as seen:
        for n in range(1, 8):
            source.execute(
                f"CREATE TABLE x LIKE t; INSERT INTO x VALUES ({n}); RENAME TABLE t TO y, x TO t; DROP TABLE y"
            )
            wait_until(lambda n=n: target.execute("TABLE t") == [(n,)])

    assert all(event.startswith("Cop") for event in seen.events), seen.events
