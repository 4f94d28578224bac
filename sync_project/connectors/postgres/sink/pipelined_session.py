"""A session whose statements can wait, to go to the server together with later ones."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from sync_project.connectors.postgres.client import APPLICATION, Address, Session
from sync_project.connectors.postgres.sink.pipelining import Pipeline, Statement
from sync_project.model.schema import TableName


class PipelinedSession(Session):
    """Statements run in the order in which they were given, since any use of the connection sends those that wait.

    `put_off` is work that has to come before the next statement. It is called once.
    """

    has_pipeline_mode = True

    def __init__(self, address: Address, application: str = APPLICATION) -> None:
        super().__init__(address, application)
        self.is_pipelining = False
        self.put_off: Callable[[], None] | None = None
        self._pipeline: Pipeline | None = None

    @property
    def connection(self) -> psycopg.Connection[Any]:
        self.flush()
        return self._connected()

    @property
    def pipeline(self) -> Pipeline:
        connection = self._connected()
        self._pipeline = self._pipeline or Pipeline(connection)
        return self._pipeline

    def send(
        self,
        statement: str,
        parameters: Sequence[object] = (),
        *,
        prepare: bool = False,
        then: Callable[[list[Any]], None] | None = None,
    ) -> Statement:
        """In a transaction. It runs at the next `flush`, which raises its error."""
        assert self.is_pipelining
        self._do_put_off()
        with self.errors():
            return self.pipeline.add(statement, parameters, prepare=prepare, then=then)

    def flush(self) -> None:
        self._do_put_off()
        self._run_waiting()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """BEGIN goes with the first statements, and COMMIT with the last."""
        is_idle = self._connected().info.transaction_status is TransactionStatus.IDLE
        is_outermost = self.has_pipeline_mode and is_idle and not self.is_pipelining
        with self._outermost() if is_outermost else super().transaction(), self._dropping_waiting_on_error():
            yield
            if is_outermost:
                self._do_put_off()
                self.pipeline.add("COMMIT")
            self.flush()

    @contextmanager
    def about(self, table: TableName) -> Iterator[None]:
        self._run_waiting()  # Their errors are not this table's.
        with super().about(table):
            yield

    def close(self) -> None:
        self._pipeline = self.put_off = None
        super().close()

    @contextmanager
    def _outermost(self) -> Iterator[None]:
        self.is_pipelining = True
        try:
            self.pipeline.add("BEGIN")
            yield
        except BaseException:
            if self._connection is not None:
                with suppress(psycopg.Error):
                    self._connection.rollback()
            raise
        finally:
            self.is_pipelining = False

    def _do_put_off(self) -> None:
        work, self.put_off = self.put_off, None
        if work:
            work()

    def _run_waiting(self) -> None:
        if self._pipeline and self._pipeline.waiting:
            with self.errors():
                self._pipeline.run()

    @contextmanager
    def _dropping_waiting_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.put_off = None
            if self._pipeline:
                self._pipeline.abandon()
            raise
