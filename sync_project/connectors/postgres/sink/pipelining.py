"""Sends many statements in one round trip, by libpq's pipeline mode."""

import itertools
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGresult

from sync_project.connectors.postgres.psycopg_internals import error_of, next_result, send_buffered
from sync_project.model.errors import SyncError

_MOST_PREPARED = 600  # Each takes some tens of kB at the server.


class Statement:
    """Once it has run, it has a `result` and the `seconds` that it took. `then` is called with its rows.

    A parameter that is `bytes` is already in the binary format of the type that the server infers for it.
    """

    def __init__(
        self,
        connection: psycopg.Connection[Any],
        text: str,
        parameters: Sequence[object] = (),
        then: Callable[[list[Any]], None] | None = None,
    ) -> None:
        self.text, self.then = text.encode(), then
        self.adapter = Transformer(connection)
        self.formats = [Format.BINARY if isinstance(each, bytes) else Format.TEXT for each in parameters]
        untyped = ["" if isinstance(each, bytes) else each for each in parameters]
        texts = self.adapter.dump_sequence(untyped, [PyFormat.TEXT] * len(parameters))
        self.values = [
            each if isinstance(each, bytes) else text for each, text in zip(parameters, texts, strict=True)
        ]
        self.name = b""
        self.result: PGresult | None = None
        self.seconds = 0.0

    @property
    def has_failed(self) -> bool:
        return self.result is not None and self.result.status == ExecStatus.FATAL_ERROR

    @property
    def rows(self) -> list[Any]:
        assert self.result is not None
        self.adapter.set_pgresult(self.result)
        return self.adapter.load_rows(0, self.result.ntuples, tuple)

    @property
    def rowcount(self) -> int:
        assert self.result is not None
        return self.result.command_tuples or 0


class Pipeline:
    """Serves one connection. After a statement that fails, the server skips the others.

    `round_trip_seconds` is the least time that a run has taken.
    """

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self.waiting: list[Statement] = []
        self._sent: list[Statement] = []
        self._preparing: dict[bytes, Statement] = {}
        self.round_trip_seconds = float("inf")
        self._names: dict[bytes, bytes] = {}
        self._prepared: set[bytes] = set()
        prefix = secrets.token_hex(4)  # A pooler may hand over a session that has prepared statements.
        self._new_names = (f"sync_{prefix}_{number}".encode() for number in itertools.count())

    def add(
        self,
        text: str,
        parameters: Sequence[object] = (),
        *,
        prepare: bool = False,
        then: Callable[[list[Any]], None] | None = None,
    ) -> Statement:
        statement = Statement(self._connection, text, parameters, then)
        if prepare:
            if statement.text not in self._names and len(self._names) >= _MOST_PREPARED:
                self.forget_prepared()
            statement.name = self._names.get(statement.text) or next(self._new_names)
            self._names[statement.text] = statement.name
        self.waiting.append(statement)
        return statement

    def forget_prepared(self) -> None:
        if self._names:
            self._names.clear()
            self.add(
                "DEALLOCATE ALL", then=lambda _: self._prepared.intersection_update(self._names.values())
            )

    def start(self) -> None:
        """Has the server begin on the waiting statements. Only `run` or `abandon` frees the connection."""
        try:
            self._send()
            self._connection.pgconn.flush()
        except BaseException:
            self._connection.close()
            raise

    def abandon(self) -> None:
        """Before a rollback."""
        self.waiting.clear()
        if self._sent:
            with suppress(psycopg.Error, SyncError):
                self.run()

    def run(self) -> None:
        """Raises the first error of a statement or of its `then`."""
        statements, began = [*self._sent, *self.waiting], time.monotonic()
        try:
            self._send()
            self._connection.pgconn.pipeline_sync()
            send_buffered(self._connection)
            self._receive()
        except BaseException as error:
            self._connection.close()  # It cannot leave the pipeline mode while answers are due.
            if not (isinstance(error, psycopg.Error) and any(each.has_failed for each in statements)):
                raise
        finally:
            self._sent, self._preparing = [], {}
        self.round_trip_seconds = min(self.round_trip_seconds, time.monotonic() - began)
        for statement in statements:
            assert statement.result is not None
            if statement.has_failed:
                raise error_of(statement.result)
            if statement.then:
                statement.then(statement.rows)

    def _send(self) -> None:
        wire, preparing = self._connection.pgconn, self._preparing
        statements, self.waiting = self.waiting, []
        self._sent += statements
        wire.enter_pipeline_mode()
        for each in statements:
            if each.name and each.name not in self._prepared and each.name not in preparing:
                wire.send_prepare(each.name, each.text, each.adapter.types)
                preparing[each.name] = each
            if each.name:
                wire.send_query_prepared(each.name, each.values, each.formats)
            else:
                wire.send_query_params(each.text, each.values, each.adapter.types, each.formats)
            wire.send_flush_request()  # so that each answer comes when its statement ends, and tells its time

    def _receive(self) -> None:
        began = time.monotonic()
        for statement in self._sent:
            if self._preparing.get(statement.name) is statement:
                preparation = next_result(self._connection)
                if preparation.status == ExecStatus.COMMAND_OK:
                    self._prepared.add(statement.name)
                else:
                    statement.result = preparation
            result = next_result(self._connection)
            statement.result = statement.result or result
            now = time.monotonic()
            statement.seconds, began = now - began, now
        next_result(self._connection)  # the end of the pipeline
        self._connection.pgconn.exit_pipeline_mode()
