"""Sends a load until it is visible, or known not to have happened."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from secrets import token_hex
from urllib.parse import quote

import pyarrow as pa

from sync_project.connectors.starrocks.client import Address, Cluster, DeniedError
from sync_project.connectors.starrocks.names import listed
from sync_project.connectors.starrocks.options import TableOptions
from sync_project.connectors.starrocks.sink.encoding import Body, bodies
from sync_project.connectors.starrocks.sink.transport import NoReplyError, Reply, Transport
from sync_project.model.errors import CompactionDueError, SyncError, TableError, TargetUnavailableError

OPERATION = "__op"
UNSETTLED = ("PREPARE", "PREPARED", "COMMITTED")
_GRACE_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 30
_OVERLOAD_PATIENCE_SECONDS = 300
_MOST_COLUMN_LIST_BYTES = 30_000  # a frontend takes 32 KiB of headers in all
_MOST_BODY_BYTES_IN_3_3 = 16 << 20  # its parser of JSON lines may reserve six times the body
_UNCOMPACTED = re.compile(r"(?i)too many (?:tablet )?versions|compaction score")
_OVERLOADED = re.compile(f"{_UNCOMPACTED.pattern}|running txns|memory.*exceed")
_REJECTED = re.compile(
    r"(?i)filtered rows|primary key size|no default value|unknown table\b|\btable\b.*not (?:found|exist)"
    r"|data quality|partial update|exceed the max size"
)


@dataclass(frozen=True)
class Fence:
    """A label counts as unsettled if its block raises anything but a TableError."""

    label: Callable[[], AbstractContextManager[str]]
    check: Callable[[], None]


UNFENCED = Fence(lambda: nullcontext(f"sync_{token_hex(16)}"), lambda: None)


@dataclass(frozen=True)
class Load:
    """`texts` has one row per key, and `OPERATION` as its last column. A `partial` load leaves other columns.

    One that is not `patient` raises CompactionDueError instead of waiting for its table.
    """

    table: str
    texts: pa.Table
    options: TableOptions = field(default_factory=TableOptions)
    partial: bool = False
    json_columns: frozenset[str] = frozenset()
    patient: bool = True


class _FailedError(Exception):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.message)
        self.reply = reply


class Loader:
    """Several threads may use it at once."""

    def __init__(self, address: Address, database: str, cluster: Callable[[], Cluster]) -> None:
        self._catalog, self._options = address.catalog, address.options
        self._database_name, self._cluster = database, cluster
        self._transport = Transport(address)
        self._interrupted = threading.Event()
        self._retries = address.options.max_retries

    def load(self, load: Load, fence: Fence) -> None:
        """Raises TableError if StarRocks rejects the rows, and TargetUnavailableError if the outcome is unknown."""

        def check() -> None:
            fence.check()
            self._pause(0)

        load = self._suited(load)
        parts = bodies(load.texts, load.options.max_rows, load.options.max_bytes, load.json_columns)
        for group in [list(parts)] if load.options.two_phase else ([part] for part in parts):
            if group:
                with fence.label() as label:
                    refusal = self._persist(load, group, label, check)
                if refusal:  # Its label is settled.
                    raise CompactionDueError(f"StarRocks refuses its loads for now: {refusal}")

    def state(self, label: str) -> str:
        """UNKNOWN is a label that was never used, or one that has ended and been forgotten."""
        path = f"/api/{quote(self._database, safe='')}/get_load_state?label={label}"
        failures = 0
        while True:
            try:
                reply = self._transport.request("GET", path, {}, _GRACE_SECONDS)
                if state := reply.fields.get("state"):
                    return str(state)
                cause = reply.message
            except NoReplyError as error:
                cause = str(error)
            if failures >= self._retries:
                raise self._unavailable(cause)
            self._pause(self._backoff(failures))
            failures += 1

    def outcome(self, label: str, timeout: float) -> str:
        """Waits for the load to end."""
        deadline, pause = time.monotonic() + timeout + _GRACE_SECONDS, 0.02
        while (state := self.state(label)) in UNSETTLED:
            if time.monotonic() > deadline:
                raise self._unavailable(f"the load {label} is still {state}.")
            self._pause(pause := min(2 * pause, 1))
        return state

    def roll_back(self, label: str, table: str = "") -> None:
        """Only `state` tells whether it worked."""
        with suppress(NoReplyError, DeniedError):
            self._command("rollback", label, table, _GRACE_SECONDS)

    def check_access(self) -> None:
        try:
            path = f"/api/{quote(self._database, safe='')}/get_load_state?label=sync_check"
            self._transport.request("GET", path, {}, _GRACE_SECONDS)
        except NoReplyError as error:
            raise self._unavailable(str(error)) from None

    def stop_retrying(self) -> None:
        self._retries = 0

    def interrupt(self) -> None:
        self._interrupted.set()
        self._transport.interrupt()

    @property
    def _database(self) -> str:
        return self._cluster().stored(self._database_name)

    def _suited(self, load: Load) -> Load:
        """Backends before 3.5.1 may not decode a path, so other than plain names go in a transaction's headers."""
        cluster, options = self._cluster(), load.options
        if load.table != load.table.strip():  # a header would lose the spaces, and name another table
            options = replace(options, two_phase=False)
        elif any(quote(name, safe="") != name for name in (self._database, load.table)):
            options = replace(options, two_phase=True)
        if cluster.is_older_than(3, 4):
            options = replace(options, max_bytes=min(options.max_bytes, _MOST_BODY_BYTES_IN_3_3))
        load = replace(load, table=cluster.stored(load.table), options=options)
        if load.partial and not _column_list(load):
            raise TableError(
                f"The names of the columns that are written in {load.table} are too long for one load.",
                "Write all of the table's columns, or fewer of them.",
            )
        return load

    def _persist(self, load: Load, parts: Sequence[Body], label: str, check: Callable[[], None]) -> str:
        """Returns the refusal that an impatient load gave up on, if any.

        Nothing newer is sent meanwhile, so it does no harm if a forgotten label lets the rows in twice.
        """
        failures, overloads, began = 0, 0, time.monotonic()
        while True:
            try:
                if (self._transact if load.options.two_phase else self._put)(load, parts, label, check):
                    return ""
                reply, cause = None, "its outcome could not be told."
            except _FailedError as error:
                reply, cause = error.reply, str(error)
            except NoReplyError as error:
                reply, cause = None, str(error)
            if load.options.two_phase:
                self.roll_back(label, load.table)
            if self.outcome(label, load.options.timeout) == "VISIBLE":
                return ""
            if "access denied" in cause.lower():
                raise DeniedError(self._catalog, cause)
            if reply and (reply.fields.get("errorurl") or _REJECTED.search(cause)):
                reason = self._transport.first_rejection(reply)
                raise TableError(f"StarRocks rejected the rows: {cause} {reason}".rstrip())
            if _UNCOMPACTED.search(cause) and not load.patient:
                return cause
            if (
                _OVERLOADED.search(cause)
                and self._retries
                and time.monotonic() - began < _OVERLOAD_PATIENCE_SECONDS
            ):
                self._pause(self._backoff(overloads))
                overloads += 1
            elif failures < self._retries:
                self._pause(self._backoff(failures))
                failures += 1
            else:
                raise self._unavailable(f"a load into {load.table} failed: {cause}")

    def _put(self, load: Load, parts: Sequence[Body], label: str, check: Callable[[], None]) -> bool:
        """True if the rows are known to be visible. A backend has taken the label when it asks for the body."""
        (body,) = parts
        path = f"/api/{quote(self._database, safe='')}/{quote(load.table, safe='')}/_stream_load"
        timeout = load.options.timeout + _GRACE_SECONDS
        reply = self._transport.request("PUT", path, _headers(load, label), timeout, body.data, check)
        if reply.status not in ("Success", "Publish Timeout"):
            raise _FailedError(reply)
        if miscount := _miscount(reply, parts):
            self.outcome(label, load.options.timeout)
            raise miscount
        return reply.status == "Success"

    def _transact(self, load: Load, parts: Sequence[Body], label: str, check: Callable[[], None]) -> bool:
        """A commit says OK even if the rows are not visible yet."""
        table, seconds = load.table, str(load.options.timeout)
        timeout = load.options.timeout + _GRACE_SECONDS
        _expect_ok(self._command("begin", label, table, timeout, timeout_header=seconds))
        headers = {**_headers(load, label), "db": self._database, "table": table}
        for body in parts:
            _expect_ok(self._transport.request("PUT", "/api/transaction/load", headers, timeout, body.data))
        prepared = _expect_ok(self._command("prepare", label, table, timeout, timeout_header=seconds))
        try:
            if miscount := _miscount(prepared, parts):
                raise miscount
            check()
        except SyncError:
            self.roll_back(label, table)
            raise
        _expect_ok(self._command("commit", label, table, timeout))
        return self.outcome(label, load.options.timeout) in ("VISIBLE", "UNKNOWN")

    def _command(
        self, command: str, label: str, table: str, timeout: float, timeout_header: str = ""
    ) -> Reply:
        limit = "prepared_timeout" if command == "prepare" else "timeout"
        headers = {"label": label, "db": self._database, "table": table, limit: timeout_header}
        given = {name: value for name, value in headers.items() if value}
        return self._transport.request("POST", f"/api/transaction/{command}", given, timeout)

    def _backoff(self, failures: int) -> float:
        first = self._options.retry_milliseconds / 1000
        return float(min(first * 2 ** min(failures, 20), max(first, _LONGEST_PAUSE_SECONDS)))

    def _pause(self, seconds: float) -> None:
        if self._interrupted.wait(seconds):
            raise self._unavailable("the load was called off.")

    def _unavailable(self, cause: str) -> TargetUnavailableError:
        return TargetUnavailableError(
            f"Cannot load into catalog {self._catalog}: {cause}",
            "Check that 'load-url' names the frontends' HTTP port, and that the backends can be reached from here.",
        )


def _column_list(load: Load) -> str:
    """Empty if it is too long. A load with none takes all the table's columns, and `OPERATION`, by name."""
    text = listed(load.texts.column_names)
    return text if len(text.encode()) <= _MOST_COLUMN_LIST_BYTES else ""


def _headers(load: Load, label: str) -> dict[str, str]:
    return {
        "label": label,
        "format": "json",
        "ignore_json_size": "true",  # or the limit of 100 MiB holds for all of a transaction's bodies together
        **({"columns": columns} if (columns := _column_list(load)) else {}),
        "strict_mode": "true",
        "max_filter_ratio": "0",
        "timeout": str(load.options.timeout),
        **({"partial_update": "true"} if load.partial else {}),
    }


def _expect_ok(reply: Reply) -> Reply:
    if reply.status != "OK":
        raise _FailedError(reply)
    return reply


def _miscount(reply: Reply, parts: Sequence[Body]) -> TableError | None:
    sent, loaded = sum(body.rows for body in parts), reply.fields.get("numberloadedrows")
    if loaded == sent:
        return None
    return TableError(f"StarRocks loaded {loaded} rows of the {sent} that were sent.")
