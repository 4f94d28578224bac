"""How well a sync keeps up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from sync_project.interfaces.reports import TableStatus
from sync_project.model.errors import SyncError
from sync_project.model.status import Holder


class Check(StrEnum):
    LAG = "lag"
    ALTERED_VALUES = "no_altered_values"
    NOT_PARKED = "not_parked"
    RETENTION = "binlog_retention"
    EQUALS_SOURCE = "equals_source"


@dataclass(frozen=True)
class Finding:
    """A failure is a warning unless it is `severe`. A finding that is not about the present holds `as_of` then."""

    check: Check
    passed: bool
    message: str
    figures: Mapping[str, float] = field(default_factory=dict)
    severe: bool = False
    as_of: float = 0.0


@dataclass(frozen=True)
class TableHealth:
    """`lag_seconds` is the age of the oldest change that the target lacks, or None if that is unknown.

    A check that cannot be made has no finding.
    """

    status: TableStatus
    lag_seconds: float | None
    last_error: str
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class SyncHealth:
    """It is not `complete` if a target did not answer, which leaves its mappings and the holder unknown."""

    mappings: tuple[TableHealth, ...]
    holder: Holder | None
    problems: tuple[SyncError, ...]
    complete: bool
