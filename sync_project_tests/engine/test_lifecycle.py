"""The life cycle alone, with no server."""

import itertools
from typing import get_args

import pytest

from sync_project.engine.state.lifecycle import (
    CatchingUp,
    CheckpointMoved,
    Delayed,
    Event,
    Failed,
    Interruption,
    Invalidated,
    Lifecycle,
    Obstacle,
    Parked,
    Pending,
    Published,
    Rejoined,
    Restarted,
    ResyncRequested,
    Retired,
    RetryRequested,
    SnapshotRead,
    SnapshotSeen,
    SnapshotStarted,
    SnapshotState,
    Snapshotting,
    SourceDropped,
    State,
    Stopped,
    Streaming,
    transition,
)
from sync_project.engine.state.stored_format import counters_json, read_task, task_json
from sync_project.engine.state.task_state import TaskState
from sync_project.model.schema import TableName
from sync_project.model.status import Counters

SNAPSHOT = SnapshotState("stage", "shape")
STATES = [
    Pending(),
    Snapshotting(SNAPSHOT, "c"),
    CatchingUp(SNAPSHOT, "c", "end"),
    Streaming("c"),
    Parked(5.0),
    Retired(),
]
ANY = {type(state) for state in STATES}
READING = {Snapshotting, CatchingUp, Streaming}
# Each event, the states in which it can happen, and the state that it leads to if that is another.
DIAGRAM = [
    (SnapshotStarted(SNAPSHOT, "c"), {Pending, Parked, Snapshotting}, Snapshotting),
    (SnapshotRead("end"), {Snapshotting}, CatchingUp),
    (SnapshotSeen("sync"), {Snapshotting, CatchingUp}, None),
    (Published(), {CatchingUp}, Streaming),
    (Published(final=True), {CatchingUp}, Retired),
    (CheckpointMoved("d"), READING, None),
    (Delayed(Obstacle.LOCK, "why"), ANY - {Retired}, None),
    (Rejoined(), ANY, None),
    (Restarted(), ANY, Pending),
    (ResyncRequested(), ANY, Pending),
    (Invalidated("why"), ANY, Pending),
    (Failed("why"), ANY, Parked),
    (Stopped("a column was added"), ANY, Parked),
    (SourceDropped(keeps_rows=True), ANY, Retired),
]


def after(life, *events, now=1000.0):
    for event in events:
        life = transition(life, event, now, "position" if life.checkpoint else None)
    return life


def test_the_diagram_has_every_state_and_event():
    assert set(get_args(State)) == ANY
    assert {type(event) for event, *_ in DIAGRAM} | {RetryRequested} == set(get_args(Event))


@pytest.mark.parametrize(("event", "allowed", "result"), DIAGRAM)
def test_an_event_leads_where_the_diagram_says_or_is_refused(event, allowed, result):
    for state in STATES:
        if type(state) in allowed:
            assert type(after(Lifecycle(state), event).state) is (result or type(state))
        else:
            with pytest.raises(ValueError, match="cannot happen"):
                after(Lifecycle(state), event)


def test_waits_double_up_to_an_hour_and_a_request_calls_them_off():
    lives = itertools.accumulate([Failed("why")] * 12, after, initial=Lifecycle())
    _, *parked = lives

    assert [life.state.retry_at - 1000 for life in parked] == [
        5,
        10,
        20,
        40,
        80,
        160,
        320,
        640,
        1280,
        2560,
        3600,
        3600,
    ]
    assert after(parked[-1], RetryRequested()).state == Pending()
    assert after(parked[-1], RetryRequested(), Failed("why")).state == Parked(1005)


def test_only_a_task_that_was_streaming_remembers_where_it_left():
    left = after(Lifecycle(Streaming("c")), Invalidated("why"))
    assert (left.left_at, left.checkpoint, left.note) == ("position", None, "Copying again: why.")
    assert (
        after(Lifecycle(Snapshotting(SNAPSHOT, "c"), left_at="earlier"), Failed("why")).left_at == "earlier"
    )


def test_a_start_from_the_log_survives_a_failure_but_not_a_lost_change():
    life = Lifecycle(Snapshotting(SNAPSHOT, "c"), from_log=True)

    assert after(life, Failed("why")).from_log
    assert not after(life, Invalidated("why")).from_log
    assert not after(life, SnapshotRead("end"), Published()).from_log


@pytest.mark.parametrize("state", STATES)
def test_every_state_is_read_back_as_it_was_stored(state):
    table = TableName("a", "b")
    life = Lifecycle(state, "note", Interruption("why", 2, 3.0, "change", True, False), "position")
    task = TaskState("id", table, table, (("_db_name", "a"),), life, counters=Counters(1, 2, 3, 4, 0.5))

    assert read_task(task_json(task), counters_json(task.counters), task.checkpoint) == task


def test_a_streaming_task_that_has_lost_its_checkpoint_needs_a_snapshot():
    task = TaskState("id", TableName("a", "b"), TableName("a", "b"), lifecycle=Lifecycle(Streaming("c")))

    assert read_task(task_json(task), counters_json(task.counters), None).lifecycle.state == Pending()
