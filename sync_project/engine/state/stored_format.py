"""The state as it is stored in JSON. The keys are those of format 1, whatever the code calls things."""

import json
from dataclasses import replace

from sync_project.engine.state.lifecycle import (
    CatchingUp,
    Delay,
    Interruption,
    Lifecycle,
    Obstacle,
    Parked,
    Pending,
    Retired,
    SnapshotState,
    Snapshotting,
    State,
    Streaming,
)
from sync_project.engine.state.stored_audit import audit_json, read_audit
from sync_project.engine.state.task_state import InsertState, TableState, TaskState
from sync_project.model.audit import Audit
from sync_project.model.status import Counters, Version, VersionClock
from sync_project.model.stored_schemas import (
    Json,
    column_json,
    name_json,
    read_column,
    read_name,
    read_pairs,
    read_schema,
    read_source_schema,
    schema_json,
    source_schema_json,
)


def table_json(table: TableState) -> str:
    layout = table.layout and schema_json(table.layout)
    return json.dumps(
        {"name": name_json(table.name), "sync": table.sync, "layout": layout, "reserved": table.reserved}
    )


def read_table(text: str) -> TableState:
    stored = json.loads(text)
    layout = stored["layout"] and read_schema(stored["layout"])
    return TableState(read_name(stored["name"]), stored["sync"], layout, tuple(stored.get("reserved", ())))


def counters_json(counters: Counters) -> str:
    stored: Json = {
        "rows": counters.rows,
        "changes": counters.changes,
        "altered_values": counters.altered_values,
        "zero_dates": counters.zero_dates,
        "lag_seconds": counters.lag_seconds,
    }
    if (clock := counters.clock).last.number:
        last, before = ([version.number, version.time] for version in (clock.last, clock.before))
        stored["clock"] = {"last": last, "before": before, "end": clock.end}
    return json.dumps(stored)


def _read_counters(stored: Json) -> Counters:
    counters = Counters(
        *(stored[key] for key in ("rows", "changes", "altered_values", "zero_dates", "lag_seconds"))
    )
    if clock := stored.get("clock"):
        return replace(
            counters, clock=VersionClock(Version(*clock["last"]), Version(*clock["before"]), clock["end"])
        )
    return counters


def task_json(task: TaskState) -> str:
    """The checkpoint and the counters change with every batch, so they are stored apart."""
    source, insert = task.source_schema, task.insert
    return json.dumps(
        {
            "id": task.id,
            "table": name_json(task.table),
            "target_table": name_json(task.target_table),
            "shard": task.shard,
            **_lifecycle_json(task.lifecycle),
            "source_schema": source and source_schema_json(source),
            "published": task.published and schema_json(task.published),
            "generation": task.snapshot_id,
            "kept": [*map(column_json, task.kept)],
            "widened": task.widened,
            "insert": insert and _insert_json(insert),
            "query": task.query,
            "sync": task.sync,
            "replaced": task.replaced,
            "audit": audit_json(task.audit),
            "earlier_generations": task.earlier_snapshot_ids,
            "computed": task.computed,
        }
    )


def read_task(text: str, counters: str, checkpoint: str | None) -> TaskState:
    stored = json.loads(text)
    source, insert = stored["source_schema"], stored["insert"]
    return TaskState(
        stored["id"],
        read_name(stored["table"]),
        read_name(stored["target_table"]),
        read_pairs(stored["shard"]),
        _read_lifecycle(stored, checkpoint),
        source and read_source_schema(source),
        stored["published"] and read_schema(stored["published"]),
        stored["generation"],
        tuple(map(read_column, stored["kept"])),
        tuple(stored["widened"]),
        insert and _read_insert(insert),
        stored["query"],
        _read_counters(json.loads(counters)),
        stored.get("sync", ""),
        stored.get("replaced", False),
        # The first release stored no audit. Its rows are as old as their copy.
        read_audit(stored["audit"]) if "audit" in stored else Audit(covered_at=stored["setback"]["at"]),
        tuple(stored.get("earlier_generations", ())),
        tuple(stored.get("computed", ())),
    )


def _insert_json(insert: InsertState) -> Json:
    schemas = {"source": schema_json(insert.source), "into": schema_json(insert.into)}
    return {**schemas, "has_digests": insert.has_digests, "keeps_rows": insert.keeps_rows}


def _read_insert(stored: Json) -> InsertState:
    source, into = read_schema(stored["source"]), read_schema(stored["into"])
    return InsertState(source, into, stored.get("has_digests", False), stored.get("keeps_rows", False))


def _lifecycle_json(life: Lifecycle) -> Json:
    state, snapshot, interruption, delay = life.state, life.snapshot, life.interruption, life.delay
    return {
        "phase": life.phase.value,
        "from_log": life.from_log,
        "left_at": life.left_at,
        "note": life.note,
        "copy": snapshot
        and {
            "stage": snapshot.id,
            "shape": snapshot.shape,
            "end": state.end if isinstance(state, CatchingUp) else None,
            "whole": snapshot.whole,
            "exact": snapshot.exact,
            "sync": snapshot.sync,
            "began_at": snapshot.began_at,
            "seen_at": snapshot.seen_at,
            "stamp": snapshot.stamp,
            "aliases": snapshot.aliases,
        },
        "setback": {
            "reason": interruption.reason,
            "streak": interruption.streak,
            "at": interruption.at,
            "retry_at": state.retry_at if isinstance(state, Parked) else 0.0,
            "stopped_by": interruption.stopped_by,
            "needs_snapshot": interruption.needs_whole_read,
            "overruled": interruption.requested,
            "work": interruption.work,
            "failures": interruption.failures,
            "was_parked": interruption.was_parked,
        },
        "delay": delay and {"obstacle": delay.obstacle.value, "reason": delay.reason, "since": delay.since},
    }


def _read_lifecycle(stored: Json, checkpoint: str | None) -> Lifecycle:
    """A task that has lost its checkpoint needs a new snapshot."""
    phase, copy, setback = stored["phase"], stored["copy"], stored["setback"]
    state: State = Pending()
    if phase == "parked":
        state = Parked(setback["retry_at"])
    elif phase == "retired":
        state = Retired()
    elif phase == "following" and checkpoint:
        state = Streaming(checkpoint)
    elif phase == "following":
        setback["reason"] = "a change to the target was interrupted"
    elif copy and checkpoint:
        first = (copy[key] for key in ("stage", "shape", "whole", "exact", "sync", "began_at", "seen_at"))
        snapshot = replace(
            SnapshotState(*first), stamp=copy.get("stamp", 0), aliases=read_pairs(copy.get("aliases", ()))
        )
        state = (
            CatchingUp(snapshot, checkpoint, copy["end"])
            if copy["end"]
            else Snapshotting(snapshot, checkpoint)
        )
    keys = ("reason", "streak", "at", "stopped_by", "needs_snapshot", "overruled")
    interruption = Interruption(*(setback[key] for key in keys))
    interruption = replace(
        interruption,
        work=setback.get("work", 0.0),
        failures=setback.get("failures", 0),
        was_parked=setback.get("was_parked", False),
    )
    delay = (held := stored.get("delay")) and Delay(Obstacle(held["obstacle"]), held["reason"], held["since"])
    return Lifecycle(
        state, stored["note"], interruption, stored["left_at"], stored["from_log"], delay or None
    )
