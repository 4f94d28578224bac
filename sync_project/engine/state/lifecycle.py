"""A task's life cycle: its states, the events that happen to it, and the one function that relates them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum

from sync_project.model.errors import TableError
from sync_project.model.status import Phase

_FREE_SNAPSHOTS = 3
_CALM_SECONDS = 600
_FREE_SECONDS, _FREE_SECONDS_UNPUBLISHED = 30, 2
_REST_FOR_WORK = 4  # seconds of rest that make up for one second of snapshots
_FIRST_WAIT_SECONDS = 5
_LONGEST_WAIT_SECONDS = 3600


@dataclass(frozen=True)
class SnapshotState:
    """A snapshot that is not yet published. `id` also names its stage.

    A `whole` snapshot is one read, not chunks. An `exact` one holds no change from after its checkpoint. It can
    be resumed only under options that give the same `shape`. `sync` last worked on it at `seen_at`. Its rows
    count as changed at `stamp`. The stage's columns have the `aliases` of the table's layout.
    """

    id: str
    shape: str
    whole: bool = False
    exact: bool = False
    sync: str = ""
    began_at: float = 0.0
    seen_at: float = 0.0
    stamp: int = 0
    aliases: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Pending:
    """It needs a snapshot, and none has begun."""


@dataclass(frozen=True)
class Snapshotting:
    """Chunks are being read into the stage. The log from `checkpoint` on has all that they may miss."""

    snapshot: SnapshotState
    checkpoint: str


@dataclass(frozen=True)
class CatchingUp:
    """The stage is full, and takes the log's changes. It can be published once it has reached `end`."""

    snapshot: SnapshotState
    checkpoint: str
    end: str


@dataclass(frozen=True)
class Streaming:
    """The target table takes the log's changes."""

    checkpoint: str


@dataclass(frozen=True)
class Parked:
    """It cannot go on. A following run starts a new snapshot at `retry_at`."""

    retry_at: float


@dataclass(frozen=True)
class Retired:
    """It has no log to follow: its source table is gone, or was to be read once."""


State = Pending | Snapshotting | CatchingUp | Streaming | Parked | Retired


@dataclass(frozen=True)
class Interruption:
    """Why a task last left the stream, and when.

    `streak` counts the snapshots that were needed soon after one another, and `work` the seconds that they took and
    that rest has not yet made up for. `failures` counts the tries since one was published. `stopped_by` is a change
    that the script forbids. If a user has `requested` the next snapshot, no limit holds it back. If the task
    `was_parked` then, the user has been told what was in the way.
    """

    reason: str = ""
    streak: int = 0
    at: float = 0.0
    stopped_by: str = ""
    needs_whole_read: bool = False
    requested: bool = False
    work: float = 0.0
    failures: int = 0
    was_parked: bool = False


class Obstacle(StrEnum):
    """These values are stored."""

    LOCK = "lock"
    LOG = "log"  # a stage has much of the log to catch up with
    WORK = "work"  # one long piece of work
    SLOWNESS = "slowness"


@dataclass(frozen=True)
class Delay:
    """Why a task is behind the others. It keeps its rows and its checkpoint, and moves on in a lane of its own."""

    obstacle: Obstacle
    reason: str
    since: float = field(default=0.0, compare=False)


@dataclass(frozen=True)
class Lifecycle:
    """`note` is what users are told. `left_at` is the position at which the task last stopped streaming.

    A task that starts `from_log` has an empty first snapshot, so it lacks the rows that are older than its start.
    """

    state: State = Pending()
    note: str = ""
    interruption: Interruption = Interruption()
    left_at: str = ""
    from_log: bool = False
    delay: Delay | None = None

    @property
    def phase(self) -> Phase:
        return _PHASES.get(type(self.state), Phase.COPYING)

    @property
    def explanation(self) -> str:
        """The note, or what the task is waiting for now."""
        if self.delay:
            label = "Blocked" if self.delay.obstacle is Obstacle.LOCK else "Behind the other tables"
            return f"{label}: {self.delay.reason}"
        if isinstance(self.state, Parked) and self.state.retry_at < math.inf:
            retry = f"{datetime.fromtimestamp(self.state.retry_at, UTC):%Y-%m-%d %H:%M:%S} UTC"
            return f"{self.note} A following run tries again at {retry}; `run --once` and Materialize try at once."
        return self.note

    @property
    def checkpoint(self) -> str | None:
        return (
            self.state.checkpoint if isinstance(self.state, Streaming | CatchingUp | Snapshotting) else None
        )

    @property
    def snapshot(self) -> SnapshotState | None:
        return self.state.snapshot if isinstance(self.state, Snapshotting | CatchingUp) else None


_PHASES: Mapping[type, Phase] = {Streaming: Phase.FOLLOWING, Parked: Phase.PARKED, Retired: Phase.RETIRED}


@dataclass(frozen=True)
class SnapshotStarted:
    snapshot: SnapshotState
    checkpoint: str


@dataclass(frozen=True)
class SnapshotRead:
    """A whole read brings its own `checkpoint`, and knows whether it is `exact`."""

    end: str
    checkpoint: str | None = None
    exact: bool = False


@dataclass(frozen=True)
class SnapshotSeen:
    """A sync is still at work on the snapshot."""

    sync: str


@dataclass(frozen=True)
class Published:
    """It is `final` if the task is not to follow the log."""

    note: str = ""
    final: bool = False


@dataclass(frozen=True)
class CheckpointMoved:
    checkpoint: str


@dataclass(frozen=True)
class Delayed:
    obstacle: Obstacle
    reason: str


@dataclass(frozen=True)
class Rejoined:
    pass


@dataclass(frozen=True)
class Restarted:
    """It starts over, through no fault that could recur."""


@dataclass(frozen=True)
class RetryRequested:
    """Whoever asks may have mended the cause, so the wait is called off."""


@dataclass(frozen=True)
class ResyncRequested:
    pass


@dataclass(frozen=True)
class Invalidated:
    """The log alone cannot keep the rows right. `remedy` tells how to keep that from recurring."""

    reason: str
    remedy: str = ""
    needs_whole_read: bool = False


@dataclass(frozen=True)
class Failed:
    message: str


@dataclass(frozen=True)
class Stopped:
    """The source made a change that the script forbids."""

    change: str


@dataclass(frozen=True)
class SourceDropped:
    keeps_rows: bool


Departure = ResyncRequested | Invalidated | Failed | Stopped | SourceDropped
"""The events that can happen in any state, and that go into the table's history."""

Event = (
    SnapshotStarted
    | SnapshotRead
    | SnapshotSeen
    | Published
    | CheckpointMoved
    | Delayed
    | Rejoined
    | Restarted
    | RetryRequested
    | Departure
)


def forbidden(change: str) -> TableError:
    return TableError(
        f"Stopped because {change}, and 'schema.change.behavior' is 'exception'.",
        "Run `sync-project resync` (in Dagster's launchpad, `full_refresh`) on the table to take the change.",
    )


def transition(life: Lifecycle, event: Event, now: float, position: str | None) -> Lifecycle:
    """`position` is that of the task's checkpoint. Raises ValueError for an event that cannot happen in the state."""
    state = life.state
    match state, event:
        case Pending() | Parked() | Snapshotting(), SnapshotStarted(snapshot, checkpoint):
            return replace(life, state=Snapshotting(snapshot, checkpoint), delay=None)
        case Snapshotting(snapshot, checkpoint), SnapshotRead(end, own_checkpoint, exact):
            snapshot = replace(snapshot, exact=snapshot.exact or exact)
            return replace(life, state=CatchingUp(snapshot, own_checkpoint or checkpoint, end), delay=None)
        case Snapshotting() | CatchingUp() as copying, SnapshotSeen(sync):
            return replace(
                life, state=replace(copying, snapshot=replace(copying.snapshot, sync=sync, seen_at=now))
            )
        case CatchingUp(checkpoint=checkpoint), Published(note, final):
            calm = Interruption(streak=life.interruption.streak, at=now, work=_work(life, now))
            if final:
                return Lifecycle(Retired(), note, calm, position or "")
            return Lifecycle(Streaming(checkpoint), note, calm, life.left_at, delay=life.delay)
        case Snapshotting() | CatchingUp() | Streaming() as reading, CheckpointMoved(checkpoint):
            return replace(life, state=replace(reading, checkpoint=checkpoint))
        case Pending() | Snapshotting() | CatchingUp() | Streaming() | Parked(), Delayed(obstacle, reason):
            since = life.delay.since if life.delay and life.delay.obstacle is obstacle else now
            return replace(life, delay=Delay(obstacle, reason, since))
        case _, Rejoined():
            return replace(life, delay=None)
        case _, Restarted():
            return replace(life, state=Pending(), left_at=_left_at(life, position), delay=None)
        case Parked(), RetryRequested():
            return replace(
                life, state=Pending(), note="", interruption=replace(life.interruption, streak=0, failures=0)
            )
        case _, RetryRequested():
            return replace(life, interruption=replace(life.interruption, streak=0, failures=0))
        case _, ResyncRequested() | Invalidated() | Failed() | Stopped() | SourceDropped() as departure:
            state, note, interruption = _departed(life, departure, now)
            from_log = life.from_log and isinstance(state, Parked) and not interruption.reason
            return Lifecycle(state, note, interruption, _left_at(life, position), from_log)
    raise ValueError(f"{type(event).__name__} cannot happen to a task that is {type(state).__name__}.")


def _departed(life: Lifecycle, event: Departure, now: float) -> tuple[State, str, Interruption]:
    last = life.interruption
    last = replace(last, at=now, work=_work(life, now))
    failed = replace(last, failures=last.failures + 1)
    retry = _parked(now, _FIRST_WAIT_SECONDS * 2 ** min(last.failures, 20))
    match event:
        case ResyncRequested():
            reason = "a user asked for it"
            asked = Interruption(reason, requested=True, was_parked=isinstance(life.state, Parked))
            return Pending(), f"Copying again: {reason}.", asked
        case Invalidated(reason, remedy, needs_whole_read):
            reason = reason.rstrip(".")
            calm = isinstance(life.state, Streaming) and now - life.interruption.at > _CALM_SECONDS
            again = replace(last, reason=reason, streak=1 if calm else last.streak + 1)
            again = replace(again, needs_whole_read=needs_whole_read or last.needs_whole_read)
            excess = again.work - (_FREE_SECONDS_UNPUBLISHED if life.snapshot else _FREE_SECONDS)
            if again.streak <= _FREE_SNAPSHOTS or excess <= 0:
                return Pending(), f"Copying again: {reason}.", again
            note = f"It keeps having to be copied again, so it rests between copies. Last cause: {reason}. {remedy}"
            return _parked(now, excess * _REST_FOR_WORK), note.rstrip(), again
        case Failed(message):
            return retry, message, failed
        case Stopped(change):
            return retry, str(forbidden(change)), replace(failed, reason=change, stopped_by=change)
        case SourceDropped(keeps_rows):
            fate = "Its rows stay, and are no longer synced." if keeps_rows else "So are its rows."
            return Retired(), f"The source table is gone. {fate}", Interruption()


def _parked(now: float, seconds: float) -> Parked:
    return Parked(now + min(max(seconds, _FIRST_WAIT_SECONDS), _LONGEST_WAIT_SECONDS))


def _work(life: Lifecycle, now: float) -> float:
    """The seconds of snapshots that rest has not made up for, with the snapshot that ends now."""
    began_at = life.snapshot.began_at if life.snapshot else now
    rest = max(began_at - life.interruption.at, 0) / _REST_FOR_WORK
    return max(life.interruption.work - rest, 0) + now - began_at


def _left_at(life: Lifecycle, position: str | None) -> str:
    return position if position and isinstance(life.state, Streaming) else life.left_at
