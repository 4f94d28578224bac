"""The statements that change a database, each run under the lease and waited for."""

import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing

import pyarrow as pa

from sync_project.connectors.mysql.client import RefusedError, quoted
from sync_project.connectors.starrocks import tables
from sync_project.connectors.starrocks.clauses import Clauses
from sync_project.connectors.starrocks.client import STATEMENT_SECONDS, Address, Session, about
from sync_project.connectors.starrocks.names import listed, literal, table_name
from sync_project.connectors.starrocks.options import TableOptions
from sync_project.connectors.starrocks.sink.encoding import TEXT
from sync_project.connectors.starrocks.sink.lease import StarRocksLease
from sync_project.connectors.starrocks.sink.loading import OPERATION, Fence, Load, Loader
from sync_project.connectors.starrocks.sink.records import Records
from sync_project.connectors.starrocks.tables import Columns, StoredColumn
from sync_project.model.destination import Destination
from sync_project.model.errors import TargetUnavailableError

_CHANGING = re.compile(r"(?i)schema change operation is in progress|state.*(?:not NORMAL|SCHEMA_CHANGE)")
_SETTLING_SECONDS = 120


class Database:
    """Only `load` may be called from several threads."""

    def __init__(self, address: Address, name: str, lease: StarRocksLease) -> None:
        self.address, self.name, self.lease = address, name, lease
        self.session = Session(address)
        self.records, self.loader = Records(self.session, name), Loader(address, name, lease.cluster)

    def sql(self, table: str) -> str:
        return f"{quoted(self.name)}.{quoted(table)}"

    def inspect(self, table: str) -> Columns:
        return tables.inspect(self.session, self.name, table)

    def count(self, table: str, where: str = "1 = 1") -> int:
        return int(str(self.session.value(f"SELECT count(*) FROM {self.sql(table)} t WHERE {where}")))

    def load(self, load: Load) -> None:
        self.loader.load(load, Fence(self.lease.label, self.lease.check))

    def define(self, statement: str) -> None:
        """A table stays closed to DDL for a moment after its job has finished."""
        deadline = time.monotonic() + _SETTLING_SECONDS
        while True:
            self.lease.check()
            try:
                self.session.rows(statement)
                return
            except RefusedError as error:
                if not _CHANGING.search(error.detail) or time.monotonic() > deadline:
                    raise
            time.sleep(0.2)

    def create(self, table: str, columns: Collection[StoredColumn], clauses: Clauses) -> None:
        tables.create(
            self.define, lambda replicas: tables.create_sql(self.sql(table), columns, clauses, replicas)
        )

    def drop_own(self, table: str) -> None:
        """FORCE skips the recycle bin, which would keep every stage for a day."""
        self.define(f"DROP TABLE IF EXISTS {self.sql(table)} FORCE")

    def alter(self, table: str, clauses: Sequence[str], shows: Callable[[Columns], bool]) -> None:
        """Returns once the table `shows` the change: until then, a load would drop a new column silently."""
        before = self.await_job(table)
        self.define(f"ALTER TABLE {self.sql(table)} {', '.join(clauses)}")
        deadline = None
        while True:
            job = self.await_job(table)
            if job.get("State") == "CANCELLED" and job["JobId"] != before.get("JobId"):
                raise RefusedError(self.address.catalog, 0, job.get("Msg") or "Its job was cancelled.")
            if shows(self.inspect(table)):
                return
            deadline = deadline or time.monotonic() + _SETTLING_SECONDS
            if time.monotonic() > deadline:
                raise TargetUnavailableError(
                    f"The change of {self.name}.{table} has ended, and does not show."
                )
            time.sleep(0.1)

    def await_job(self, table: str) -> Mapping[str, str]:
        """The table's last schema change, once it has ended."""
        table = self.session.cluster.stored(table)
        query = f"SHOW ALTER TABLE COLUMN FROM {quoted(self.name)} WHERE TableName = {literal(table)}"
        pause = 0.02
        while jobs := self.session.records(f"{query} ORDER BY JobId DESC LIMIT 1"):
            if jobs[0]["State"] in ("FINISHED", "CANCELLED"):
                return jobs[0]
            self.lease.check_locally()
            time.sleep(pause := min(2 * pause, 1))
        return {}

    def insert(self, table: str, values: Mapping[str, str], origin: str) -> None:
        """Upserts whole rows. `origin` is all that follows FROM."""
        with self.lease.label() as label, about(f"{self.name}.{table}"):
            self.lease.check()
            self.session.rows(
                f"INSERT INTO {self.sql(table)} WITH LABEL {quoted(label)} ({listed(values)}) "
                f"SELECT {', '.join(values.values())} FROM {origin}"
            )
            self.loader.outcome(label, STATEMENT_SECONDS)

    def delete(self, into: Destination, origin: str) -> None:
        """Reads the keys and loads them back, since only loads can be fenced.

        `origin` follows FROM, and picks rows of the table `t`. A delete needs a value wherever NULL is refused.
        """
        table, options = table_name(into.table.name), TableOptions.read(into.options)
        names = [column.name for column in self.inspect(table).values() if not column.nullable]
        query = f"SELECT {', '.join(f't.{quoted(name)}' for name in names)} FROM {origin}"
        with closing(self.session.blocks(query)) as blocks:
            for block in blocks:
                columns = [pa.array(each, TEXT) for each in (*zip(*block, strict=True), ["1"] * len(block))]
                self.load(Load(table, pa.table(columns, [*names, OPERATION]), options))
