"""Goals that someone is waiting for: this worker's caller, or another process that has left one in the target."""

import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from sync_project.interfaces.plan import SourceEndpoint
from sync_project.interfaces.records import REQUESTS
from sync_project.interfaces.reports import Goal, Selection
from sync_project.interfaces.sink import Sink
from sync_project.model.audit import Audit
from sync_project.model.changes import Position
from sync_project.model.errors import SyncError

_KEPT_DAYS = 7


@dataclass(eq=False)
class Request:
    """`ends` has, for each source, the end of its log when the request was taken up there.

    `audits` has, for each source that has caught up, its tasks' audits at that moment.
    """

    goal: Goal
    since: float = field(default_factory=time.monotonic)
    ends: dict[SourceEndpoint, Position] = field(default_factory=dict)
    renewed: set[str] = field(default_factory=set)  # the tasks that it has given a fresh start
    repaired: set[SourceEndpoint] = field(default_factory=set)
    audits: dict[SourceEndpoint, dict[str, Audit]] = field(default_factory=dict)


class RequestQueue:
    """Work that others leave for the holder of a sync's lease. It is in the first target of `lease_order`."""

    def __init__(self, sink: Sink, lease: str) -> None:
        self._records, self._lease = sink.records, lease

    @contextmanager
    def submitted(self, goal: Goal) -> Iterator[Callable[[], str | None]]:
        """Gives what tells the outcome: None until there is one, and then the error, which may be empty."""
        id = secrets.randbits(63)
        self._records.delete(REQUESTS, _KEPT_DAYS)
        self._records.write(
            REQUESTS, [{"id": id, "lease": self._lease, "body": _goal_json(goal), "error": None}]
        )
        try:
            yield lambda: next((error for (error,) in self._records.read(REQUESTS, ["error"], id=[id])), None)
        finally:
            with suppress(SyncError):
                self._records.delete(REQUESTS, id=[id])

    def pending(self) -> dict[int, Goal]:
        found = self._records.read(REQUESTS, ["id", "body", "error"], lease=[self._lease])
        return {id: _read_goal(body) for id, body, error in found if error is None}

    def answer(self, id: int, error: str) -> None:
        self._records.write(REQUESTS, [{"id": id, "error": error}])

    def clear(self) -> None:
        """With what the sync's helpers have left, whose names begin with the lease's."""
        names = {name for (name,) in self._records.read(REQUESTS, ["lease"]) if name.startswith(self._lease)}
        self._records.delete(REQUESTS, lease=names)


def _goal_json(goal: Goal) -> str:
    only = (
        None
        if goal.only is None
        else [{"label": each.label, "partition": each.partition} for each in goal.only]
    )
    return json.dumps(
        {
            "only": only,
            "copy_again": goal.copy_again,
            "holder": goal.holder,
            "repair": goal.repair,
            "settles": goal.settles,
        }
    )


def _read_goal(text: str) -> Goal:
    stored = json.loads(text)
    only = stored["only"]
    selections = (
        None if only is None else frozenset(Selection(tuple(s["label"]), s["partition"]) for s in only)
    )
    return Goal(
        only=selections,
        copy_again=stored["copy_again"],
        holder=stored["holder"],
        repair=stored["repair"],
        settles=stored.get("settles", True),
    )
