"""A sync finds and mends what no log tells, by itself."""

import os
import time
from contextlib import ExitStack
from random import Random

import pytest

from harness.syncing import numbers, traffic, unlogged
from harness.waiting import wait_until
from sync_project.engine.audit import auditor, conclusion
from sync_project.engine.compare import digests
from sync_project.model.errors import SyncError
from sync_project.operations.status import read_status

SEEDS = int(os.environ.get("SYNC_TEST_SEEDS", "1"))
OFTEN = {"verify.interval": "1 s", "verify.budget": "100%", "scan.incremental.snapshot.chunk.size": 40}
SHAPES = {
    "plain": ("id INT PRIMARY KEY", "n"),
    "pair": ("id INT, half INT NOT NULL DEFAULT 1, PRIMARY KEY (half, id)", "n"),
    # PostgreSQL and MySQL sort these in different orders.
    "texts": ("id VARCHAR(9) PRIMARY KEY", "concat(elt(n % 4 + 1, 'a', 'B', '_', 'é'), n)"),
    "keyless": ("id INT", "n % 50"),
}
ZEROING = """CREATE FUNCTION zero() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = 0; RETURN NEW; END';
             CREATE TRIGGER zero BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION zero();"""


@pytest.fixture
def source(mariadb_source):
    """Nothing here depends on the flavour."""
    return mariadb_source


def create(source, name, rows=200):
    key, value = SHAPES[name]
    source.execute(
        f"""CREATE TABLE {name} (v INT, {key});
            INSERT INTO {name} (id, v) SELECT {value}, n FROM {numbers(rows)}"""
    )


def audits(sync):
    return {s.mapping.partition or s.mapping.table.name: s.audit for s in read_status(sync.plan).mappings}


def once_due(sync):
    wait_until(lambda: read_status(sync.plan).work)
    wait_until(lambda: all(time.time() - audit.covered_at > 1 for audit in audits(sync).values()))
    return sync.once()


def test_drift_on_either_side_is_mended_and_equal_rows_are_not_written(sync, source, target):
    keyed = ["plain", "pair", "texts"]
    for name in SHAPES:
        create(source, name)
    sync.write(settings=OFTEN).once()
    for name in SHAPES:
        source.execute(unlogged(f"UPDATE {name} SET v = -1 WHERE v = 77; DELETE FROM {name} WHERE v = 199"))
        target.execute(f"DELETE FROM {name} WHERE v = 0; UPDATE {name} SET id = '-5' WHERE v = 120")
    untouched = " UNION ALL ".join(
        f"SELECT xmin::text FROM {name} WHERE v IN (1, 78, 198)" for name in SHAPES
    )
    before, damaged_at = sorted(target.execute(untouched)), time.time()

    with sync.following() as seen:
        wait_until(lambda: all(audit.equal_at > damaged_at for audit in audits(sync).values()))

    assert not sync.differences()
    assert seen.copied == ["keyless"]
    assert sorted(target.execute(untouched)) == before
    assert [audits(sync)[name].mended for name in keyed] == [5, 5, 5]
    assert "not logged" in audits(sync)["plain"].mended_why


def test_a_run_that_ends_compares_only_what_is_due(sync, source, target):
    create(source, "plain")
    sync.once()
    target.execute("DELETE FROM plain WHERE id = 3")
    sync.once()
    assert sync.differences() and not read_status(sync.plan).work and not audits(sync)["plain"].compared_at

    sync.write(settings={"verify.interval": "off"}).once()
    assert sync.differences() and not read_status(sync.plan).work

    assert once_due(sync.write(settings=OFTEN)) == []
    assert not sync.differences()


def test_a_pass_goes_on_where_the_last_run_left_it(sync, source, target, monkeypatch):
    monkeypatch.setattr(auditor, "_LEAST_SHARE_SECONDS", 0.001)
    create(source, "plain")
    sync.write(settings={**OFTEN, "verify.budget": "0.01%"}).once()
    target.execute("INSERT INTO plain VALUES (0, 1000)")
    once_due(sync)

    places = []
    while current := audits(sync)["plain"].current:
        places.append(current.findings.rows)
        sync.once()

    assert places[:4] == [40, 80, 120, 160]
    assert audits(sync)["plain"].last.rows == 200 and not sync.differences()


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM plain WHERE id % 3",
        "TRUNCATE plain; ALTER TABLE plain ADD x INT",
        "DELETE FROM plain WHERE id > 100",
    ],
)
def test_a_repair_that_would_delete_most_of_a_table_waits_for_resync(sync, source, target, damage):
    create(source, "plain", 2000)
    sync.write(settings={**OFTEN, "scan.incremental.snapshot.chunk.size": 300}).once()
    source.execute(unlogged(damage))

    for _ in range(2):
        with pytest.raises(SyncError, match="would delete most of the table"):
            once_due(sync)
    assert "sync-project resync" in read_status(sync.plan).mappings[0].note
    assert target.execute("SELECT count(*) FROM plain") == [(2000,)]

    sync.once(copy_again=True)
    assert audits(sync)["plain"].equal_at
    assert sync.settle() == [] and "resync" not in read_status(sync.plan).mappings[0].note


def test_equal_rows_of_a_keyless_table_each_count_as_deleted(sync, source, target):
    source.execute(f"CREATE TABLE alike (v INT); INSERT INTO alike SELECT n % 5 FROM {numbers(1000)}")
    sync.write(settings=OFTEN).once()
    source.execute(unlogged("DELETE FROM alike"))

    with pytest.raises(SyncError, match="would delete most of the table"):
        once_due(sync)
    assert target.execute("SELECT count(*) FROM alike") == [(1000,)]


def test_a_repair_that_meets_a_lock_is_not_given_up(sync, source, target, monkeypatch):
    monkeypatch.setattr(conclusion, "_MOST_TRIES", 2)
    create(source, "plain", 10)
    sync.write(settings=OFTEN).once()
    target.execute("UPDATE plain SET v = 0 WHERE id = 7")
    with target.server.connect(target.name, autocommit=False) as holder, sync.following() as seen:
        holder.execute("SELECT * FROM plain FOR UPDATE")
        wait_until(lambda: sum(event.startswith("Blocked") for event in seen.events) > 2)
        holder.rollback()
        sync.wait_until_equal()

    assert not any("did not help" in event for event in seen.events)
    assert audits(sync)["plain"].mended == 1


def test_a_copy_that_the_target_undoes_is_not_repeated_at_once(sync, source, target):
    create(source, "keyless", 10)
    sync.write(settings={**OFTEN, "verify.repair": "false"}).once()
    target.execute(ZEROING.format(table="keyless") + "UPDATE keyless SET v = 0")
    once_due(sync)

    assert sync.write().once(copy_again=True) == ["keyless"] * 2
    assert not read_status(sync.plan).work


def test_a_comparison_with_no_room_says_so_and_stops_no_table(sync, source, monkeypatch):
    monkeypatch.setitem(digests._SETTINGS, "memory_limit", "300KB")
    create(source, "plain")
    sync.write(settings=OFTEN).once()
    with sync.following() as seen:
        assert "No room to compare" in wait_until(lambda: seen.notices)[0]
        source.execute("DELETE FROM plain WHERE id = 3")
        sync.wait_until_equal()


def test_with_repair_off_a_difference_is_only_reported(sync, source, target):
    create(source, "plain")
    sync.write(settings={**OFTEN, "verify.repair": "false"}).once()
    target.execute("UPDATE plain SET v = 0 WHERE id IN (7, 150)")
    once_due(sync)

    (status,) = read_status(sync.plan).mappings
    assert "in 2 rows" in status.note and "id = 150 (in v)" in status.note
    assert (status.audit.mended, status.audit.equal_at) == (0, 0) and sync.differences()

    assert sync.write(settings={"verify.repair": "false"}).repair() == []
    sync.once()
    assert audits(sync)["plain"].equal_at and not audits(sync)["plain"].difference


def test_a_repair_that_the_target_undoes_is_reported_and_not_repeated_for_ever(sync, source, target):
    create(source, "plain")
    sync.write(settings=OFTEN).once()
    target.execute(ZEROING.format(table="plain") + "UPDATE plain SET v = 0 WHERE id = 7")
    once_due(sync)

    audit = audits(sync)["plain"]
    assert "did not help" in audit.difference and (audit.mended, audit.equal_at) == (0, 0)


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_definition_that_changed_unseen_leads_to_a_new_copy(sync, source, target, side):
    create(source, "plain")
    sync.write(settings=OFTEN).once()
    if side == "source":
        source.execute(unlogged("ALTER TABLE plain ADD x INT DEFAULT 4"))
    else:
        target.execute("ALTER TABLE plain DROP v")

    assert once_due(sync) == ["plain"]
    assert not sync.differences()


def test_shards_and_inserts_are_mended_and_the_rows_of_others_stay(sync, source, target):
    source.execute(
        f"""CREATE TABLE s1 (id INT PRIMARY KEY, v INT); INSERT INTO s1 SELECT n, n FROM {numbers(100)};
            CREATE TABLE s2 LIKE s1; INSERT INTO s2 SELECT * FROM s1"""
    )
    target.execute("CREATE TABLE evens (id INT PRIMARY KEY, twice INT); INSERT INTO evens VALUES (51, -1)")
    sync.write(
        """CREATE TABLE s AS TABLE src.`s[0-9]`;
           INSERT INTO evens SELECT id, v * 2 FROM src.s1 WHERE MOD(id, 2) = 0;""",
        OFTEN,
    ).once()
    source.execute(unlogged("DELETE FROM s1 WHERE id = 50; UPDATE s1 SET v = 0 WHERE id = 98"))
    target.execute("UPDATE s SET _table_name = 's9' WHERE _table_name = 's2' AND id = 5")

    assert once_due(sync) == []
    assert sync.verify() == []
    assert target.execute("SELECT * FROM evens WHERE id IN (50, 51, 98) ORDER BY 1") == [(51, -1), (98, 0)]
    assert target.execute("SELECT count(*) FROM s") == [(199,)]


def churn(n):
    return "".join(
        f"""UPDATE {name} SET v = v + 1000 WHERE v % 40 = {n % 40} LIMIT 5; DELETE FROM {name} WHERE v = {n * 7 % 300};
            INSERT IGNORE INTO {name} (id, v) VALUES ({n % 260}, {n % 300});"""
        for name in SHAPES
    )


def test_heavy_writes_and_ddl_raise_no_false_alarm(sync, source):
    for name in SHAPES:
        create(source, name)
    sync.write(settings=OFTEN).once()
    with sync.following() as seen, traffic(source, churn):
        wait_until(lambda: (audit := audits(sync)["plain"]).current or audit.last, timeout=100)
        began = time.time()
        source.execute("ALTER TABLE plain ADD x INT DEFAULT 1")
        wait_until(lambda: all(each.covered_at > began for each in audits(sync).values()), timeout=130)

    assert [(audit.mended, audit.difference) for audit in audits(sync).values()] == [(0, "")] * 4
    assert seen.copied == []


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_damage_under_traffic_and_kills_always_ends_equal(sync, source, target, seed):
    random = Random(seed)
    for name in SHAPES:
        create(source, name)
    sync.write(settings=OFTEN).once()

    def damage():
        name, v = random.choice(list(SHAPES)), random.randrange(40)
        statement = random.choice(
            [
                f"DELETE FROM {name} WHERE v % 40 = {v}",
                f"UPDATE {name} SET v = -v WHERE v % 40 = {v}",
                f"INSERT INTO {name} (id, v{', half' * (name == 'pair')}) "
                f"VALUES ('{random.randrange(10**6, 10**7)}', 1{', 2' * (name == 'pair')})",
            ]
        )
        target.execute(statement) if random.random() < 0.5 else source.execute(unlogged(statement))

    with traffic(source, churn) as done:
        for _ in range(3):
            with ExitStack() as worker:
                worker.enter_context(sync.process())
                for _ in range(6):
                    goal = len(done) + random.randrange(10, 100)
                    wait_until(lambda goal=goal: len(done) > goal)
                    damage()

    with sync.following():
        sync.wait_until_equal()
