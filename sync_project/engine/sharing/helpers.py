"""A target's helpers, as the holder of the sync's lease sees them.

The holder cuts all the work and hands it out piece by piece, so its limits hold for all workers together.
A helper writes under a lease of its own. Before its piece goes to anyone else, that lease is revoked.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from sync_project.engine.sharing.board import Board, Call, salts_of
from sync_project.engine.state.stored_format import counters_json, read_task, task_json
from sync_project.engine.state.task_state import TaskState
from sync_project.interfaces.lease import RevocableLease
from sync_project.interfaces.plan import SyncPlan, TableMapping, TargetEndpoint
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import Source
from sync_project.model.errors import BusyError, SyncError
from sync_project.model.stored_schemas import Json

POLL_SECONDS = 0.02
LOOK_SECONDS = 0.25
_CHECK_SECONDS = 2.0
_REMOVED_AT_ONCE = 50
_REPEAT_SECONDS = 10.0
HOLDER = ""  # where a helper's id would be


class AbandonedError(Exception):
    """No one waits for the answer any more. The helper may still be at work."""


class Helpers:
    """`step`, `recall` and `close` are for the worker's thread, and the rest for any other."""

    def __init__(self, plan: SyncPlan, endpoint: TargetEndpoint, sink: Sink, holder: str) -> None:
        self._plan, self._endpoint, self._sink, self._holder = plan, endpoint, sink, holder
        self._board = Board(sink, plan)
        self._wanted = 0
        self._called_at = self._looked_at = self._polled_at = 0.0
        self._present: list[str] = []
        self._dismissed: set[str] = set()
        self._loads = Counter[str]()
        self._heard_at: dict[str, float] = {}
        self._answers: dict[int, Json | None] = {}
        self._answered: list[int] = []
        self._spare_forks: list[Sink] = []
        self._assigning, self._is_closed = 0, False
        self._changed = threading.Condition()  # never held for a round trip
        self._polling, self._overseeing = threading.Lock(), threading.Lock()
        self._overseer: Sink | None = None

    @property
    def present(self) -> list[str]:
        return [helper for helper in self._present if helper not in self._dismissed]

    def can_read(self, source: Source) -> bool:
        return self._sink.capabilities.takes_helpers and bool(source.server_identity())

    def step(self, wanted: int) -> None:
        """Calls for so many helpers, and sees who has come. With none wanted, it asks the target nothing."""
        now = time.monotonic()
        # A former holder that wakes takes the call down, so it is repeated.
        if wanted != self._wanted or (wanted and now - self._called_at > _REPEAT_SECONDS):
            self._called_at = now
            self._board.put_call(Call(self._holder, wanted, salts_of(self._plan)) if wanted else None)
            self._wanted, self._present = wanted, self._present if wanted else []
        if wanted and now - self._looked_at > LOOK_SECONDS:
            self._present, self._looked_at = self._board.offers(), now
        if not (wanted or self._answers) and self._spare_forks:
            self._disconnect()

    def recall(self, stage: str) -> None:
        """Before a snapshot is resumed. After this, no chunk that was handed out earlier can arrive."""
        if self._sink.capabilities.takes_helpers:
            with self._changed:
                self._changed.wait_for(lambda: not self._assigning)
            for helper in self._board.helpers_on(stage):
                self._dismiss(helper, self._sink)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
        with suppress(SyncError):
            self.step(0)
        self._disconnect()

    @contextmanager
    def least_busy(self, last: str) -> Iterator[str]:
        """A helper, or HOLDER. A tie goes to the `last` one, which has its connections open."""
        with self._changed:
            chosen = min([HOLDER, *self.present], key=lambda each: (self._loads[each], each != last))
            self._loads[chosen] += 1
        try:
            yield chosen
        finally:
            with self._changed:
                self._loads[chosen] -= 1

    def about(self, mapping: TableMapping, state: TaskState, source: Source) -> Json:
        """The part of an assignment that says which task it is for. `state_in` reads it."""
        return {
            "source": self._plan.sources.index(mapping.source),
            "server": source.server_identity(),
            "task": [task_json(state), counters_json(state.counters), state.checkpoint],
        }

    def ask(self, helper: str, work: Json, is_abandoned: Callable[[], bool]) -> Json | None:
        """Waits for the helper's answer. None if it has left or died: then it can write no more."""
        id = self._assign(helper, work, is_abandoned)
        try:
            while not (self._is_closed or is_abandoned()):
                time.sleep(POLL_SECONDS)
                if (answer := self._answer(id)) is not None:
                    self._heard_at[helper] = time.monotonic()
                    return answer
                if self._has_gone(helper):
                    return None
            raise AbandonedError
        finally:
            with self._changed:
                if self._answers.pop(id) is not None:
                    self._answered.append(id)

    def _disconnect(self) -> None:
        with self._overseeing, self._changed:
            sinks, self._spare_forks, self._overseer = [*self._spare_forks, self._overseer], [], None
        for sink in filter(None, sinks):
            sink.close()

    def _assign(self, helper: str, work: Json, is_abandoned: Callable[[], bool]) -> int:
        with self._changed:
            if self._is_closed or is_abandoned():
                raise AbandonedError
            self._assigning += 1
        try:
            with self._forked_board() as board:
                id = board.assign(helper, work)
            with self._changed:
                self._answers[id] = None
            return id
        finally:
            with self._changed:
                self._assigning -= 1
                self._changed.notify_all()

    def _answer(self, id: int) -> Json | None:
        """One thread at a time reads the answers for all."""
        if self._answers[id] is None and self._polling.acquire(blocking=False):
            try:
                if time.monotonic() - self._polled_at >= POLL_SECONDS:
                    self._poll()
            finally:
                self._polling.release()
        return self._answers[id]

    def _poll(self) -> None:
        with self._changed:
            awaited, old = list(self._answers), []
            if len(self._answered) >= _REMOVED_AT_ONCE:
                old, self._answered = self._answered, []
        with self._forked_board() as board:
            found = board.answers(awaited)
            with self._changed:
                self._answers |= {id: answer for id, answer in found.items() if id in self._answers}
            board.remove(old)
        self._polled_at = time.monotonic()

    def _has_gone(self, helper: str) -> bool:
        """If so, its lease has been revoked."""
        if (
            helper not in self._dismissed
            and time.monotonic() - self._heard_at.get(helper, 0) < _CHECK_SECONDS
        ):
            return False
        self._heard_at[helper] = time.monotonic()
        with self._overseeing:
            if self._is_closed:
                return False
            # A fork's lease would use the connection of the worker's thread.
            sink = self._overseer = self._overseer or self._endpoint.connect()
            if helper in self._dismissed or not sink.lease.holder(helper):
                with suppress(BusyError):  # another role's transaction has to end by itself
                    self._dismiss(helper, sink)
                    return True
        return False

    @contextmanager
    def _forked_board(self) -> Iterator[Board]:
        with self._changed:
            spare = self._spare_forks.pop() if self._spare_forks else None
        with ExitStack() as stack:
            fork = stack.enter_context(closing(spare or self._sink.fork()))
            yield Board(fork, self._plan)
            with self._changed:
                if not self._is_closed:
                    self._spare_forks.append(fork)
                    stack.pop_all()

    def _dismiss(self, helper: str, sink: Sink) -> None:
        assert isinstance(sink.lease, RevocableLease)
        self._dismissed.add(helper)
        sink.lease.revoke(helper)
        Board(sink, self._plan).forget(helper)


def state_in(work: Json) -> TaskState:
    return read_task(*work["task"])
