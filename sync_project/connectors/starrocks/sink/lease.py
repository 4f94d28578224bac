"""One writer, on a server with no locks.

A worker writes what it claims and only then looks for rivals, so of two that clash at least one gives way.
It is fenced by deleting its `alive` record. Each load takes its label at the server before it checks that
record, and labels are written down ahead of use: so every load that got past the check can be waited out.
"""

import json
import random
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from secrets import token_hex

from sync_project.connectors.starrocks.client import Address, Cluster, Session
from sync_project.connectors.starrocks.names import digest
from sync_project.connectors.starrocks.sink.loading import UNFENCED, UNSETTLED, Fence, Loader
from sync_project.connectors.starrocks.sink.records import FORMAT, Changes, Records, as_load
from sync_project.model.errors import LeaseLostError, SyncError, TableError
from sync_project.model.schema import TableName
from sync_project.model.status import Holder

HEARTBEAT_SECONDS = 15
SILENCE_SECONDS = 45
_FORGOTTEN_SECONDS = 86_400
_ANSWER_SECONDS = 60
_LABELS_AHEAD = 64
_LABELS_FOR_STATE = 2
_RECORDS_PER_LOAD = 50_000
_KINDS = ("alive", "worker", "claims")

_ended: set[str] = set()  # These workers of this process ended without deleting their records.


@dataclass(frozen=True)
class WorkerRecord:
    """A load of this worker that has not ended has a label in `open`, or one of those from `next` on.

    It is stored as JSON under its field names, so those cannot change.
    """

    holder: str
    lease: str
    beat: int
    stem: str
    open: list[int]
    next: int

    @property
    def labels(self) -> list[str]:
        return [f"{self.stem}_{n}" for n in (*self.open, *range(self.next, self.next + _LABELS_AHEAD))]


class StarRocksLease:
    """Several threads may load and save under it at once."""

    def __init__(self, address: Address, database: str) -> None:
        self._address = address
        self._session = Session(address, _ANSWER_SECONDS)
        self._records = Records(self._session, database)
        self._loader = Loader(address, database, self.cluster)
        self._cluster: Cluster | None = None
        self._tables: set[str] = set()
        self._reading, self._saving, self._counting = threading.Lock(), threading.RLock(), threading.Lock()
        self._token = self._lease = self._holder = ""
        self._claims: set[str] = set()
        self._open: set[int] = set()
        self._next = self._limit = 0
        self._later: dict[tuple[str, str], str | None] = {}
        self._saved_at = 0.0
        self._lost: str | None = None
        self._released = threading.Event()
        self._unsettled: dict[str, list[str]] = {}

    def cluster(self) -> Cluster:
        """For loads, whose threads have no session."""
        if self._cluster is None:
            with self._reading:
                self._cluster = self._session.cluster
        return self._cluster

    def acquire(self, lease: str, holder: str) -> bool:
        with self._reading:
            self._records.install()
        self._lease, self._holder = lease, holder
        if self._rivals({lease}):
            return False
        self._token, self._claims = token_hex(12), {lease}
        self.post({**FORMAT, ("alive", self._token): "", **self._claims_record(), **self._worker_record()[0]})
        if self._rivals({lease}):
            token, self._token = self._token, ""
            self.post({(kind, token): None for kind in _KINDS})
            time.sleep(random.random())  # the other may have given way too
            return False
        self._limit, self._saved_at = _LABELS_AHEAD, time.monotonic()
        threading.Thread(target=self._beat, name="lease", daemon=True).start()
        return True

    def claim(self, tables: Collection[TableName]) -> dict[TableName, str]:
        names = {table: digest(self.cluster().stored(table.name))[:16] for table in tables}
        self._tables = self._tables | {table.name for table in tables}
        taken = self._rivals(set(names.values()))
        if wanted := set(names.values()) - taken.keys() - self._claims:
            self._claims |= wanted
            self.save(self._claims_record())
            if late := self._rivals(wanted):
                self._claims -= late.keys()
                self.save(self._claims_record())
                time.sleep(random.random())
                taken |= late
        return {table: taken[name] for table, name in names.items() if name in taken}

    def namesakes(self, table: TableName) -> list[str]:
        """The worker's other tables that the cluster would take for this one."""
        stored = self.cluster().stored
        return sorted(name for name in self._tables - {table.name} if stored(name) == stored(table.name))

    def holder(self, lease: str) -> Holder | None:
        records, now = self._read("alive", "worker"), self._now()
        for token, body in records["worker"].items():
            worker = WorkerRecord(**json.loads(body))
            if worker.lease == lease and token in records["alive"] and _is_live(token, worker, now):
                return Holder(worker.holder, datetime.fromtimestamp(worker.beat, UTC))
        return None

    def check(self) -> None:
        self.check_locally()
        if not (self._token and self._read("alive", prefix=self._token)["alive"]):
            self._lost = "Another worker has taken over."
        self.check_locally()

    def check_locally(self) -> None:
        if self._lost:
            raise LeaseLostError(self._lost)

    def label(self) -> AbstractContextManager[str]:
        while (number := self._take_label(spare=_LABELS_FOR_STATE)) is None:
            with self._saving:
                if self._next + _LABELS_FOR_STATE >= self._limit:
                    self.save({})
        return self._using(number)

    def save(self, changes: Changes) -> None:
        """Saves the changes in one load, which is also a heartbeat. After a failure nothing more is written."""
        with self._saving:
            self.check_locally()
            with self._counting:
                later, self._later = self._later, {}
            record, limit = self._worker_record()
            try:
                self._loader.load(
                    as_load({**later, **changes, **record}), Fence(self._state_label, self.check)
                )
            except BaseException as error:
                self._lost = error.cause if isinstance(error, SyncError) else "The state could not be saved."
                if isinstance(error, TableError):
                    raise LeaseLostError(f"The state could not be saved. {error}") from None
                raise
            self._limit, self._saved_at = limit, time.monotonic()

    def save_apart(self, changes: Changes) -> None:
        """Saves records that may be too many for one load, and need not commit with the state."""
        items = list(changes.items())
        for start in range(0, len(items), _RECORDS_PER_LOAD):
            self.save(dict(items[start : start + _RECORDS_PER_LOAD]))

    def save_later(self, changes: Changes) -> None:
        """Adds the records to the next save. Losing them must only cost repeated work."""
        with self._counting:
            self._later.update(changes)

    def post(self, changes: Changes) -> None:
        """Write records that need no lease."""
        self._loader.load(as_load(changes), UNFENCED)

    def erase(self) -> None:
        """`release` deletes the lease's records."""

    def release(self) -> None:
        self._released.set()
        self._loader.stop_retrying()
        with self._saving:
            if self._later:
                with suppress(SyncError):
                    self.save({})
            self._lost = self._lost or "The lease was given up."
            if token := self._token:
                _ended.add(token)
                with suppress(SyncError):
                    self.post({(kind, token): None for kind in (("alive",) if self._open else _KINDS)})
                    _ended.remove(token)
        with self._reading:
            self._session.close()

    def _rivals(self, names: Collection[str]) -> dict[str, str]:
        """Maps each taken name to its holder. A dead worker holds its names until its last load has ended."""
        records, now = self._read(*_KINDS), self._now()
        rivals: dict[str, str] = {}
        for token, body in records["worker"].items():
            worker = WorkerRecord(**json.loads(body))
            shared = set(records["claims"].get(token, "").split()).intersection(names)
            if token == self._token or not (shared or now - worker.beat > _FORGOTTEN_SECONDS):
                continue
            alive = token in records["alive"]
            if (alive and _is_live(token, worker, now)) or not self._evict(token, alive):
                rivals |= dict.fromkeys(shared, worker.holder)
        return rivals

    def _evict(self, token: str, alive: bool) -> bool:
        if alive:
            self.post({("alive", token): None})
        if token not in self._unsettled:  # Until it was fenced, the worker could reserve more labels.
            body = self._read("worker", prefix=token)["worker"].get(token)
            self._unsettled[token] = WorkerRecord(**json.loads(body)).labels if body else []
        self._unsettled[token] = [label for label in self._unsettled[token] if not self._end(label)]
        if not self._unsettled[token]:
            self.post({(kind, token): None for kind in _KINDS})
        return not self._unsettled[token]

    def _end(self, label: str) -> bool:
        """Rolling back loses nothing, since no checkpoint has passed a load that is not visible."""
        if (state := self._loader.state(label)) in ("PREPARE", "PREPARED"):
            self._loader.roll_back(label)
            state = self._loader.state(label)
        return state not in UNSETTLED

    def _take_label(self, spare: int) -> int | None:
        with self._counting:
            self.check_locally()
            if self._next + spare >= self._limit:
                return None
            self._open.add(number := self._next)
            self._next += 1
            return number

    def _state_label(self) -> AbstractContextManager[str]:
        if (number := self._take_label(spare=0)) is None:
            raise LeaseLostError("The state is too large to be saved at once.")
        return self._using(number)

    @contextmanager
    def _using(self, number: int) -> Iterator[str]:
        try:
            yield f"{self._stem}_{number}"
        except TableError:
            self._settled(number)
            raise
        except BaseException as error:  # it may yet commit, so nothing may follow it until it is waited out
            self._lost = self._lost or (str(error) if isinstance(error, SyncError) else "A load broke off.")
            raise
        self._settled(number)

    def _settled(self, number: int) -> None:
        with self._counting:
            self._open.discard(number)

    @property
    def _stem(self) -> str:
        return f"{self._address.options.label_prefix}_{self._token}"

    def _worker_record(self) -> tuple[Changes, int]:
        """Also returns the limit below which the record reserves label numbers."""
        now = self._now()
        with self._counting:
            worker = WorkerRecord(self._holder, self._lease, now, self._stem, sorted(self._open), self._next)
        return {("worker", self._token): json.dumps(asdict(worker))}, worker.next + _LABELS_AHEAD

    def _claims_record(self) -> Changes:
        return {("claims", self._token): " ".join(sorted(self._claims))}

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS / 10):
            try:
                if time.monotonic() - self._saved_at >= HEARTBEAT_SECONDS:
                    self.save({})
            except SyncError as error:
                self._lost = self._lost or error.cause
                return

    def _read(self, *kinds: str, prefix: str = "") -> dict[str, dict[str, str]]:
        with self._reading:
            return self._records.read(*kinds, prefix=prefix)

    def _now(self) -> int:
        """Returns the server's time, since all workers share that clock."""
        with self._reading:
            return int(str(self._session.value("SELECT unix_timestamp()")))


def _is_live(token: str, worker: WorkerRecord, now: int) -> bool:
    return token not in _ended and now - worker.beat < SILENCE_SECONDS
