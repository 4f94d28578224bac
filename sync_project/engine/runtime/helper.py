"""A worker that lacks a sync's lease, and copies chunks and compares ranges for the one that has it."""

import queue
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from sync_project.engine.runtime.assignments import Assignments
from sync_project.engine.runtime.supervisor import pause_after
from sync_project.engine.sharing.board import Board, Call, salts_of
from sync_project.engine.sharing.helpers import LOOK_SECONDS, POLL_SECONDS
from sync_project.interfaces.plan import SyncPlan, TargetEndpoint
from sync_project.interfaces.reports import Observer
from sync_project.interfaces.sink import Sink
from sync_project.model.errors import LeaseLostError, SyncError, unforeseen

_CHECK_SECONDS = 2.0
_LEAVING_SECONDS = 5


def helpers_wanted(plan: SyncPlan) -> int:
    """How many the sync's holder has work for now."""
    wanted = 0
    for endpoint in _open_to_helpers(plan):
        with closing(endpoint.connect()) as sink:
            call = Board(sink, plan).call() if sink.exists() else None
        wanted = max(wanted, call.helpers if call else 0)
    return wanted


def help_sync(
    plan: SyncPlan, name: str, observer: Observer, stop: threading.Event, idle_seconds: float
) -> None:
    """Helps until no help has been wanted for a while. It never takes the sync's lease."""
    with helping(plan, name, _open_to_helpers(plan), observer) as idle_for:
        while idle_for() < idle_seconds and not stop.wait(LOOK_SECONDS):
            observer.tick()


@contextmanager
def helping(
    plan: SyncPlan, name: str, targets: Iterable[TargetEndpoint], observer: Observer
) -> Iterator[Callable[[], float]]:
    """Helps on other threads. Gives what passes their news on, and tells for how long they have not been wanted."""
    news, stop, began = queue.SimpleQueue[str](), threading.Event(), time.monotonic()
    helpers = [_Helper(plan, endpoint, name, news.put, stop) for endpoint in targets]

    def idle_for() -> float:
        while not news.empty():
            observer.notice(news.get())
        return time.monotonic() - max([began, *(helper.wanted_at for helper in helpers)])

    for helper in helpers:
        helper.start()
    try:
        yield idle_for
    finally:
        stop.set()
        for helper in helpers:
            helper.join(_LEAVING_SECONDS)
    idle_for()


class _Helper(threading.Thread):
    """For one target. At any fault it leaves, so that the holder does its pieces, and later it offers again."""

    def __init__(
        self,
        plan: SyncPlan,
        endpoint: TargetEndpoint,
        name: str,
        tell: Callable[[str], None],
        stop: threading.Event,
    ) -> None:
        super().__init__(name="helper", daemon=True)
        self._plan, self._endpoint, self._name_shown = plan, endpoint, name
        self._tell, self._stopping = tell, stop
        self.wanted_at = 0.0

    def run(self) -> None:
        failures, said = 0, ""
        while not self._stopping.is_set():
            try:
                with closing(self._endpoint.connect()) as sink:
                    if call := self._await_call(Board(sink, self._plan)):
                        self._join(sink, call)
                failures, said = 0, ""
            except Exception as error:
                cause = str(error if isinstance(error, SyncError) else unforeseen(error).cause)
                if cause != said and not self._stopping.is_set():
                    self._tell(f"Cannot help now. {cause}")
                failures, said = failures + 1, cause
                self._stopping.wait(pause_after(failures + 2))

    def _await_call(self, board: Board) -> Call | None:
        while (call := board.call()) is None:
            if self._stopping.wait(LOOK_SECONDS):
                return None
        if call.salts != salts_of(self._plan):
            raise SyncError(
                f"{call.holder} has another 'columns.hash.salt'.", "Give all workers the same one."
            )
        self.wanted_at = time.monotonic()
        return call

    def _join(self, sink: Sink, call: Call) -> None:
        board, id = Board(sink, self._plan), secrets.token_hex(8)
        if not sink.lease.acquire(id, self._name_shown):
            return
        with ExitStack() as stack:
            stack.callback(_leave, sink, board, id)
            assignments = stack.enter_context(closing(Assignments(self._plan, self._endpoint, sink)))
            stack.callback(lambda: self._tell(f"Helped {call.holder}: {assignments.summary}."))
            board.offer(id)
            self._tell(f"Helping {call.holder}.")
            self._serve(board, id, call, assignments)

    def _serve(self, board: Board, id: str, call: Call, assignments: Assignments) -> None:
        seen, checked_at = set[int](), time.monotonic()
        while not self._stopping.is_set():
            assignments.wait(POLL_SECONDS if assignments.expects_more else LOOK_SECONDS)
            for number, answer in assignments.finished():
                board.answer(number, answer)
            earlier, seen = seen, board.assignments(id)
            for number in seen - earlier:
                if work := board.work(number):
                    assignments.start(number, work)
            if time.monotonic() - checked_at > _CHECK_SECONDS:
                self.wanted_at = checked_at = time.monotonic()
                if id not in board.offers():
                    raise LeaseLostError("The holder has given this worker's pieces to others.")
                if not assignments.are_running:
                    now = board.call()
                    if not now or (now.holder, now.salts) != (call.holder, call.salts):
                        return


def _leave(sink: Sink, board: Board, id: str) -> None:
    with suppress(SyncError):  # or else the holder clears up
        sink.lease.erase()
        board.forget(id)


def _open_to_helpers(plan: SyncPlan) -> Iterator[TargetEndpoint]:
    for endpoint in plan.targets:
        with closing(endpoint.connect()) as sink:
            takes_helpers = sink.capabilities.takes_helpers
        if takes_helpers:
            yield endpoint
