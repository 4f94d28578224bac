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
class Counters:
    rows: int = 0
    changes: int = 0
    altered_values: int = 0
    zero_dates: int = 0
    lag_seconds: float | None = None
