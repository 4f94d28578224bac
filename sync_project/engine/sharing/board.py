"""What a sync's holder and its helpers tell each other. It is kept among a target's requests, under other names."""

import hashlib
import json
import secrets
from collections.abc import Collection
from dataclasses import asdict, dataclass

from sync_project.engine.tasks.ids import lease_id
from sync_project.interfaces.plan import SyncPlan
from sync_project.interfaces.records import REQUESTS
from sync_project.interfaces.sink import Sink
from sync_project.model.stored_schemas import Json

_FOR = " for "


@dataclass(frozen=True)
class Call:
    """The `holder` has work for so many helpers. They need its `salts`, of which a lease's id tells nothing."""

    holder: str
    helpers: int
    salts: list[str]


def salts_of(plan: SyncPlan) -> list[str]:
    return [route.settings.column_rules.salt_id for route in plan.routes]


class Board:
    """A helper goes by the id of its own lease, which it never takes a second time."""

    def __init__(self, sink: Sink, plan: SyncPlan) -> None:
        self._sink, self._records, self._lease = sink, sink.records, lease_id(plan)
        self._calls, self._offers = f"{self._lease} call", f"{self._lease} offer"

    def put_call(self, call: Call | None) -> None:
        if call:
            self._add(_id_of(self._calls), self._calls, json.dumps(asdict(call)))
        else:
            self._records.delete(REQUESTS, lease=[self._calls])

    def call(self) -> Call | None:
        """That of a live holder."""
        for (body,) in self._records.read(REQUESTS, ["body"], lease=[self._calls]):
            call, holder = Call(**json.loads(body)), self._sink.lease.holder(self._lease)
            if holder and holder.name == call.holder:
                return call
        return None

    def offer(self, helper: str) -> None:
        self._add(_id_of(helper), self._offers, helper)

    def offers(self) -> list[str]:
        return sorted(helper for (helper,) in self._records.read(REQUESTS, ["body"], lease=[self._offers]))

    def assign(self, helper: str, work: Json) -> int:
        """Only a worker that still has the sync's lease can."""
        id = secrets.randbits(63)
        with self._sink.transaction():
            self._add(id, self._lease + _FOR + helper, json.dumps(work))
        return id

    def assignments(self, helper: str) -> set[int]:
        return {id for (id,) in self._records.read(REQUESTS, ["id"], lease=[self._lease + _FOR + helper])}

    def work(self, id: int) -> Json | None:
        return next((json.loads(body) for (body,) in self._records.read(REQUESTS, ["body"], id=[id])), None)

    def answer(self, id: int, answer: Json) -> None:
        self._records.write(REQUESTS, [{"id": id, "error": json.dumps(answer)}])

    def answers(self, ids: Collection[int]) -> dict[int, Json]:
        found = self._records.read(REQUESTS, ["id", "error"], id=ids)
        return {id: json.loads(answer) for id, answer in found if answer}

    def remove(self, ids: Collection[int]) -> None:
        self._records.delete(REQUESTS, id=ids)

    def helpers_on(self, stage: str) -> set[str]:
        """Those that were given a chunk of it, under any script."""
        found = self._records.read(REQUESTS, ["lease", "body"])
        return {
            name.partition(_FOR)[2]
            for name, body in found
            if _FOR in name and json.loads(body).get("stage") == stage
        }

    def forget(self, helper: str) -> None:
        """Only once its lease has ended, since its assignments tell the next holder whom to fence."""
        found = self._records.read(REQUESTS, ["id", "lease"])
        self._records.delete(
            REQUESTS, id=[_id_of(helper), *(id for id, name in found if name.endswith(_FOR + helper))]
        )

    def _add(self, id: int, name: str, body: str) -> None:
        self._records.write(REQUESTS, [{"id": id, "lease": name, "body": body, "error": None}])


def _id_of(name: str) -> int:
    return int(hashlib.sha256(name.encode()).hexdigest()[:15], 16)
