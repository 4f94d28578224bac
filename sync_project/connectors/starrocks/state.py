"""Units, checkpoints and requests as records. A transaction's changes gather here, and go in one load."""

import json
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sync_project.connectors.starrocks.lease import StarRocksLease
from sync_project.connectors.starrocks.names import digest
from sync_project.connectors.starrocks.records import Changes, Records
from sync_project.connectors.stored_state import COUNTERS, TABLE, UNIT
from sync_project.model.schema import TableName
from sync_project.model.state import HISTORY_DAYS, Counters, StoredState, TableState, UnitState

_OF_A_UNIT = ("unit", "counters", "at", "doubt")
_REQUEST_LIFE_SECONDS = 7 * 86_400


class StarRocksState:
    def __init__(self, records: Records, lease: StarRocksLease) -> None:
        self._records, self._lease = records, lease
        self._changes: dict[tuple[str, str], str | None] = {}
        self._ahead: dict[tuple[str, str], str | None] = {}

    def known_units(self) -> dict[str, TableName]:
        return {id: UNIT.validate_json(body).table for id, body in self._records.read("unit")["unit"].items()}

    def homes(self) -> dict[str, TableName]:
        units = self._records.read("unit")["unit"]
        return {id: UNIT.validate_json(body).target_table for id, body in units.items()}

    def load(self, tables: Collection[TableName]) -> StoredState:
        found, stored = self._records.read("table", "checkpoint", *_OF_A_UNIT), StoredState()
        for table in map(TABLE.validate_json, found["table"].values()):
            if table.name in tables:
                stored.tables[table.name] = table
        for unit in map(UNIT.validate_json, found["unit"].values()):
            if unit.target_table not in tables:
                continue
            checkpoint = found["at"].get(unit.id)
            counters = COUNTERS.validate_json(found["counters"][unit.id])
            stored.units[unit.id] = replace(unit, checkpoint=checkpoint, counters=counters)
            if checkpoint and checkpoint in found["checkpoint"]:
                stored.checkpoints[checkpoint] = found["checkpoint"][checkpoint]
        stored.in_doubt = stored.units.keys() & found["doubt"].keys()
        return stored

    def positions(self, checkpoints: Collection[str]) -> dict[str, str]:
        found = self._records.read("checkpoint")["checkpoint"]
        return {id: found[id] for id in checkpoints if id in found}

    def save_tables(self, tables: Sequence[TableState]) -> None:
        for table in tables:
            self._ahead["table", digest(table.name.name)] = TABLE.dump_json(table).decode()

    def save_units(self, units: Sequence[UnitState]) -> None:
        for unit in units:
            self._changes["unit", unit.id] = UNIT.dump_json(unit, exclude={"checkpoint", "counters"}).decode()
            self._changes["at", unit.id] = unit.checkpoint
        self.save_counters({unit.id: unit.counters for unit in units})

    def save_counters(self, counters: Mapping[str, Counters]) -> None:
        self.put({("counters", id): COUNTERS.dump_json(value).decode() for id, value in counters.items()})

    def set_doubt(self, ids: Collection[str], in_doubt: bool) -> None:
        if in_doubt:
            self._ahead |= {("doubt", id): "" for id in ids}
        else:
            self.put({("doubt", id): None for id in ids})

    def delete_units(self, ids: Collection[str]) -> None:
        self.put({(kind, id): None for id in ids for kind in _OF_A_UNIT})

    def save_checkpoints(self, positions: Mapping[str, str]) -> None:
        self.put({("checkpoint", id): position for id, position in positions.items()})

    def move_units(self, ids: Collection[str], checkpoint: str) -> None:
        self.put({("at", id): checkpoint for id in ids})
        found = self._records.read("at", "checkpoint")
        moved = {id: body for (kind, id), body in self._changes.items() if kind == "at"}
        unused = found["checkpoint"].keys() - {**found["at"], **moved}.values()
        self.put({("checkpoint", id): None for id in unused})

    def record(self, unit: UnitState, event: str) -> None:
        id = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f} {unit.id}"
        self.put({("history", id): json.dumps({"table": unit.target_table.name, "event": event})})

    def prune(self, checkpoints: Collection[str]) -> None:
        """It costs no load of its own: what it finds goes with the next heartbeat."""
        found = self._records.read("history", "checkpoint", "at")
        oldest = f"{datetime.now(UTC) - timedelta(days=HISTORY_DAYS):%Y-%m-%d}"
        unused = (found["checkpoint"].keys() & checkpoints) - set(found["at"].values())
        old = [id for id in found["history"] if id < oldest]
        self._lease.save_later(
            {("history", id): None for id in old} | {("checkpoint", id): None for id in unused}
        )

    def forget_tables(self, tables: Collection[TableName], units: Collection[UnitState]) -> None:
        ids, read = {unit.id for unit in units}, self._records.read
        gone = [("history", id) for id in read("history")["history"] if id.rpartition(" ")[2] in ids]
        for generation in filter(None, (unit.generation for unit in units)):
            found = read("chunk", "original", "zone", prefix=generation)
            gone += [(kind, id) for kind, records in found.items() for id in records]
        self._lease.save_apart(dict.fromkeys(gone))
        self.put({("table", digest(table.name)): None for table in tables})
        self.delete_units(ids)
        self.move_units([], "")

    def put(self, changes: Changes) -> None:
        self._changes.update(changes)

    def write_ahead(self) -> None:
        """Before a change that cannot be made twice: what tells the next worker that it may have begun."""
        if self._ahead:
            self._lease.save(self._ahead)
            self._ahead = {}

    def commit(self) -> None:
        if self._ahead or self._changes:
            self._lease.save({**self._ahead, **self._changes})

    def forget(self) -> None:
        self._changes, self._ahead = {}, {}


class StarRocksRequests:
    def __init__(self, records: Records, lease: StarRocksLease) -> None:
        self._records, self._lease = records, lease

    def submit(self, lease: str, body: str) -> int:
        request, now = secrets.randbits(63), time.time()
        found = self._records.read("request", "answer")
        recent = {
            id
            for id, text in found["request"].items()
            if now - json.loads(text)["at"] < _REQUEST_LIFE_SECONDS
        }
        stale = {(kind, id): None for kind, ids in found.items() for id in ids if id not in recent}
        self._lease.post(
            {**stale, ("request", str(request)): json.dumps({"lease": lease, "body": body, "at": now})}
        )
        return request

    def pending(self, lease: str) -> dict[int, str]:
        self._lease.check_locally()  # this is all that an idle worker asks
        found = self._records.read("request", "answer")
        asked = {
            int(id): json.loads(text) for id, text in found["request"].items() if id not in found["answer"]
        }
        return {id: request["body"] for id, request in asked.items() if request["lease"] == lease}

    def answer(self, request: int, error: str) -> None:
        self._lease.save({("answer", str(request)): error})

    def outcome(self, request: int) -> str | None:
        return self._records.read("answer", prefix=str(request))["answer"].get(str(request))

    def withdraw(self, request: int) -> None:
        self._lease.post({(kind, str(request)): None for kind in ("request", "answer")})
