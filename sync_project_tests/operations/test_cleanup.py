"""What crashes, edits and deleted scripts leave in a target goes, and nothing else does."""

import pytest

from harness.syncing import traffic
from sync_project.engine.runtime import cleanup, runner
from sync_project_tests.operations.scripts import SLOWLY, on_every_target


@on_every_target(quick=("postgres", "mysql"))
def test_abandoned_stages_go_and_those_in_use_stay(script, monkeypatch):
    main, other = script("main").create("a", "b"), script("other").create("big", rows=500)
    main.of("a").once()
    other.of("b").once()
    keys = main.stages()
    assert len(keys) == (2 if main.inserts else 0)

    with main.of("big", settings=SLOWLY).copying():
        pass
    main.of("a").once()
    assert main.stages() == keys, "the stage of a table that has left the script"

    with other.of("big", settings=SLOWLY).copying() as stage:
        with monkeypatch.context() as patch:
            patch.setattr(cleanup, "ABANDONED_SECONDS", 0)
            main.once()
        assert main.stages() == keys | {stage}, "a live worker's stage, however old"
    main.once()
    assert main.stages() == keys | {stage}, "the stage of a sync that may only be paused"
    monkeypatch.setattr(cleanup, "ABANDONED_SECONDS", 0)
    main.once()
    assert main.stages() == keys
    assert not main.seen.notices
    assert not main.kept() & {"chunk", "chunks"}

    main.source.execute("DELETE FROM b WHERE id = 1")
    assert other.of("b", "big").settle("b", "big") == ["big"]


@pytest.mark.parametrize("sink", ["postgres"], indirect=True)
def test_an_inherited_table_of_keys_stays_and_a_stage_with_no_unit_goes(script, sink):
    edited, main = script("edited").create("a", "b"), script("main")
    edited.of("a").once()
    (keys,) = edited.stages()
    edited.source.execute("INSERT INTO a SELECT seq, 0 FROM seq_10_to_500")
    with edited.of("a", where="WHERE id > 0", settings=SLOWLY).copying():
        pass
    sink.execute(f"CREATE TABLE _sync.stage_{'0' * 24}_00000000 (id int)")

    main.of("b").once()

    assert keys in main.stages()
    assert not [stage for stage in main.stages() if "0" * 24 in stage]
    edited.of("a", where="WHERE id > 0").once()
    assert sink.execute("SELECT min(id) FROM a") == [(1,)]


@pytest.mark.parametrize("sink", ["postgres"], indirect=True)
def test_the_stage_of_an_insert_that_was_edited_during_its_first_copy_goes(script):
    sync = script("main").create("a", rows=500)
    with sync.of("a", settings=SLOWLY).copying() as stage:
        pass

    sync.of("a", where="WHERE id > 1").once()

    (keys,) = sync.stages()
    assert not keys.startswith(stage)


@on_every_target(quick=("postgres",))
def test_old_history_and_unused_checkpoints_go(script, sink, monkeypatch):
    sync, kind = script("main").create("a"), sink.catalog["type"]
    sync.of("a").once()
    sync.once(copy_again=True)
    if kind == "starrocks":
        sink.execute("INSERT INTO _sync_state VALUES ('history', '2001-01-01 00:00:00.000000 u', '{}')")
        events = "SELECT id < '2002' FROM _sync_state WHERE kind = 'history'"
        checkpoints = "SELECT id FROM _sync_state WHERE kind = 'checkpoint'"
    else:
        prefix = "_sync_" if kind == "mysql" else "_sync."
        sink.execute(f"UPDATE {prefix}history SET at = '2001-01-01'")
        events, checkpoints = (
            f"SELECT at < '2002-01-01' FROM {prefix}history",
            f"SELECT id FROM {prefix}checkpoints",
        )
    sync.source.execute("CREATE TABLE taken (id INT PRIMARY KEY, v INT)")
    sink.execute("CREATE TABLE taken (other INT PRIMARY KEY)")

    for _ in range(2):
        assert list(sync.of("a", "taken").attempt()) == ["taken"]

    assert {int(is_old) for (is_old,) in sink.execute(events)} == {0}
    assert len(sink.execute(checkpoints)) == 1


@pytest.mark.parametrize("sink", ["starrocks"], indirect=True)
def test_with_nothing_to_clear_away_nothing_is_loaded(script, sink, monkeypatch):
    sync, rounds = script("main").create("a"), []
    keep = cleanup.Cleanup.run

    def counted(self, **arguments):
        before = len(sink.double.loads)
        keep(self, **arguments)
        keep(self, **arguments)
        rounds.append(len(sink.double.loads) - before)

    monkeypatch.setattr(cleanup, "SWEEP_SECONDS", 0)
    monkeypatch.setattr(cleanup.Cleanup, "run", counted)
    sync.of("a").once()
    sync.once()

    assert sink.double.loads
    assert set(rounds) == {0}


@pytest.mark.parametrize("sink", ["postgres"], indirect=True)
def test_a_run_that_never_falls_idle_ends_all_the_same_but_not_during_a_copy(script, monkeypatch):
    monkeypatch.setattr(runner, "LONGEST_RUN_SECONDS", 0)
    sync = script("main").create("a", rows=80).of("a", settings=SLOWLY)
    with traffic(sync.source, lambda n: f"UPDATE a SET v = {n} WHERE id = 1"):
        assert sync.once(follow=True, idle_seconds=2) == ["a"]
    assert sync.settle() == []
