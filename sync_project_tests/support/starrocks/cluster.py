"""The state of the cluster: databases, transactions and their labels, and the passing of time."""

import datetime
import math
import re
import threading
import time
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

from .errors import StarRocksError, analysis_error
from .privileges import Accounts
from .tables import Table, Write, next_id

TIME_ZONE = "Asia/Shanghai"
OPEN = ("PREPARE", "PREPARED")
FINAL = ("VISIBLE", "ABORTED")
LABEL_SECONDS = 3 * 86400


@dataclass(eq=False)
class Database:
    name: str
    tables: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)
    jobs: list = field(default_factory=list)


@dataclass(eq=False)
class Transaction:
    label: str
    table: Table
    deadline: float
    truncations: int
    id: int = field(default_factory=next_id)
    state: str = "PREPARE"
    reason: str = ""
    write: Write | None = None
    visible_at: float = 0
    idle_deadline: float = math.inf
    finished_at: float = math.inf


class LabelInUse(StarRocksError):
    def __init__(self, earlier):
        super().__init__(f"Label [{earlier.label}] has already been used.")
        self.job_status = "RUNNING" if earlier.state in OPEN else "FINISHED"


class Cluster:
    def __init__(self, backends, label_limit):
        self.backends, self.label_limit = backends, label_limit
        self.version, self.folds_names = "3.5.10-double", False
        self.accounts = Accounts()
        self.databases = {}
        self.unfinished = []
        self.clock_offset = 0
        self._lock = threading.RLock()

    def __enter__(self):
        """Lock the state, and do what the background threads of a real cluster would have done by now."""
        self._lock.acquire()
        now = self.time()
        for transaction in list(self.unfinished):
            if transaction.state in OPEN and now > min(transaction.deadline, transaction.idle_deadline):
                self.abort(transaction, "timeout by txn manager")
        self._publish()
        for database in self.databases.values():
            for job in database.jobs:
                job.advance(self)
        return self

    def __exit__(self, *_):
        self._lock.release()

    def time(self):
        return time.time() + self.clock_offset

    def now(self, zone=None):
        return datetime.datetime.fromtimestamp(self.time(), zone or ZoneInfo(TIME_ZONE))

    def stored(self, name):
        """A database's or table's name in SQL. Literals, paths and headers are taken as they are."""
        return name.lower() if self.folds_names else name

    def database(self, name):
        if name not in self.databases:
            raise analysis_error(f"Unknown database '{name}'", 5501)
        return self.databases[name]

    def table(self, database, name):
        if table := self.database(database).tables.get(name):
            return table
        raise analysis_error(f"Unknown table '{database}.{name}'", 5502)

    def exists(self, table):
        database = self.databases.get(table.database)
        return bool(database) and database.tables.get(table.name) is table

    def transaction(self, database, label):
        transaction = self.database(database).labels.get(label)
        if transaction and self.time() - transaction.finished_at < LABEL_SECONDS:
            return transaction
        return None

    def begin(self, table, label, timeout):
        if not re.fullmatch(r"[-\w]{1,128}", label, re.ASCII):
            raise StarRocksError(rf"Label format error. regex: ^[-\w]{{1,128}}$, label: {label}")
        if not 1 <= timeout <= 259200:
            raise StarRocksError("Invalid timeout. Timeout should between 1 and 259200 seconds")
        earlier = self.transaction(table.database, label)
        if earlier and earlier.state != "ABORTED":
            raise LabelInUse(earlier)
        labels = self.database(table.database).labels
        labels.pop(label, None)
        labels[label] = Transaction(label, table, self.time() + timeout, table.truncations)
        self.unfinished.append(labels[label])
        return labels[label]

    def commit(self, transaction, visible_at=0):
        table = transaction.table
        if transaction.state not in OPEN:
            raise StarRocksError(f"transaction already aborted: {transaction.reason}")
        if not self.exists(table):
            self.abort(transaction, f"Table {table.name} has been dropped")
            raise StarRocksError(transaction.reason)
        for earlier in self.unfinished:
            # Versions appear in order, and a commit waits for its own to appear.
            if earlier.table is table and earlier.state == "COMMITTED" and earlier.visible_at < math.inf:
                earlier.visible_at = min(earlier.visible_at, visible_at)
        transaction.state, transaction.visible_at = "COMMITTED", visible_at
        self.unfinished.remove(transaction)
        self.unfinished.append(transaction)
        table.versions += 1
        self._publish()

    def abort(self, transaction, reason):
        if transaction.state in OPEN:
            transaction.reason = reason
            self._finish(transaction, "ABORTED")

    def _publish(self):
        behind = set()
        for transaction in [each for each in self.unfinished if each.state == "COMMITTED"]:
            table = transaction.table
            if table in behind or transaction.visible_at > self.time():
                behind.add(table)
                continue
            if transaction.truncations == table.truncations:  # otherwise it wrote to partitions that are gone
                table.apply(transaction.write, self.now())
            self._finish(transaction, "VISIBLE")

    def _finish(self, transaction, state):
        transaction.state, transaction.write, transaction.finished_at = state, None, self.time()
        self.unfinished.remove(transaction)
        if database := self.databases.get(transaction.table.database):
            self.evict_labels(database, keep=self.label_limit)

    def evict_labels(self, database, keep):
        finished = [label for label, each in database.labels.items() if each.state in FINAL]
        for label in finished[: max(len(finished) - keep, 0)]:
            del database.labels[label]
