"""The parts of a status that sinks and the engine both know."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Phase(StrEnum):
    COPYING = "copying"
    FOLLOWING = "following"
    PARKED = "parked"
    RETIRED = "retired"


@dataclass(frozen=True)
class Holder:
    """The worker that holds a sync's lease and has shown signs of life lately."""

    name: str
    heartbeat: datetime


@dataclass(frozen=True)
class Version:
    """The number and the time, in seconds since 1970, that a history's rows get from one transaction."""

    number: int = 0
    time: int = 0


@dataclass(frozen=True)
class VersionClock:
    """The `last` version that a task has given, and the last `before` the batch that ends at `end`.

    On a sink that is not atomic, this can be stored while the checkpoint is not. The batch then comes again.
    """

    last: Version = Version()
    before: Version = Version()
    end: str = ""


@dataclass(frozen=True)
class Counters:
    rows: int = 0
    changes: int = 0
    altered_values: int = 0
    zero_dates: int = 0
    lag_seconds: float | None = None
    clock: VersionClock = VersionClock()
