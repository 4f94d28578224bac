"""A point in a server's binary log."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

from sync_project.connectors.mysql.source.gtids import GtidSet

FIRST_OFFSET = 4


def file_number(file: str) -> int:
    return int(file.rpartition(".")[2])


@dataclass(frozen=True)
class LogPoint:
    """`created` is the time in the file's first event, which tells it from a later file of the same name."""

    file: str
    offset: int
    created: int = 0

    @property
    def order(self) -> tuple[int, int]:
        return file_number(self.file), self.offset


@dataclass(frozen=True)
class BinlogPosition:
    """`gtids` are the transactions so far, or None if the server does not name them.

    After a failover MySQL's set may hold transactions that come later in the new server's log.
    `prepared` is where the oldest XA transaction that is still undecided begins.
    It is stored as JSON under its field names and those of `LogPoint`, so those cannot change.
    """

    server: str
    installation: str
    point: LogPoint
    mariadb: bool
    gtids: str | None = None
    prepared: LogPoint | None = None

    def __str__(self) -> str:
        return f"{self.point.file}:{self.point.offset}"

    @cached_property
    def gtid_set(self) -> GtidSet | None:
        return None if self.mariadb or self.gtids is None else GtidSet(self.gtids)

    def covers(self, other: Self) -> bool:
        if self.server != other.server or self.point.order < other.point.order:
            return False
        return self.gtid_set is None or other.gtid_set is None or self.gtid_set.covers(other.gtid_set)

    def advanced_to(self, other: Self) -> Self:
        if other.covers(self):
            return other
        if self.covers(other):
            return self
        later = max(self, other, key=lambda position: position.point.order)
        return replace(later, gtids=str(GtidSet(f"{self.gtids},{other.gtids}")))

    def dump(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    @lru_cache(maxsize=256)
    def load(cls, text: str) -> Self:
        fields = json.loads(text)
        prepared = fields["prepared"] and LogPoint(**fields["prepared"])
        return cls(**{**fields, "point": LogPoint(**fields["point"]), "prepared": prepared})
