"""A target's helpers, as the holder of the sync's lease sees them.

The holder cuts all the work and hands it out piece by piece, so its limits hold for all workers together.
A helper writes under a lease of its own. Before its piece goes to anyone else, that lease is revoked.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property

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
_CHECK_SECONDS = 1.0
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
        self._answers: dict[int, Json | None] = {}
        self._choosing, self._talking = threading.Lock(), threading.Lock()
        self._connections, self._is_closed = ExitStack(), False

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

    def recall(self, stage: str) -> None:
        """Before a snapshot is resumed. After this, no chunk that was handed out earlier can arrive."""
        if self._sink.capabilities.takes_helpers:
            with self._talking:
                for helper in self._board.helpers_on(stage):
                    self._dismiss(helper, self._sink)

    def close(self) -> None:
        self._is_closed = True
        with suppress(SyncError):
            self.step(0)
        with self._talking:
            self._connections.close()

    @contextmanager
    def least_busy(self, last: str) -> Iterator[str]:
        """A helper, or HOLDER. A tie goes to the `last` one, which has its connections open."""
        with self._choosing:
            chosen = min([HOLDER, *self.present], key=lambda each: (self._loads[each], each != last))
            self._loads[chosen] += 1
        try:
            yield chosen
        finally:
            with self._choosing:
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

        @contextmanager
        def talking() -> Iterator[Board]:
            with self._talking:
                if self._is_closed or is_abandoned():
                    raise AbandonedError
                yield self._shared_board

        with talking() as board:
            self._answers[id := board.assign(helper, work)] = None
        checked_at = time.monotonic()
        try:
            while True:
                time.sleep(POLL_SECONDS)
                with talking() as board:
                    if time.monotonic() - self._polled_at >= POLL_SECONDS:
                        self._answers |= board.answers(self._answers)
                        self._polled_at = time.monotonic()
                    if (answer := self._answers[id]) is not None:
                        board.remove(id)
                        return answer
                    if time.monotonic() - checked_at > _CHECK_SECONDS:
                        checked_at = time.monotonic()
                        if helper in self._dismissed or not self._overseer.lease.holder(helper):
                            with suppress(BusyError):  # another role's transaction has to end by itself
                                self._dismiss(helper, self._overseer)
                                return None
        finally:
            with self._talking:
                del self._answers[id]

    @cached_property
    def _shared_board(self) -> Board:
        return Board(self._connections.enter_context(closing(self._sink.fork())), self._plan)

    @cached_property
    def _overseer(self) -> Sink:
        """A fork's lease would use the connection of the worker's thread."""
        return self._connections.enter_context(closing(self._endpoint.connect()))

    def _dismiss(self, helper: str, sink: Sink) -> None:
        assert isinstance(sink.lease, RevocableLease)
        self._dismissed.add(helper)
        sink.lease.revoke(helper)
        Board(sink, self._plan).forget(helper)


def state_in(work: Json) -> TaskState:
    return read_task(*work["task"])
