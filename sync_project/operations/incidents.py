"""Turns repeated looks at a sync's health into one alarm for each incident."""

import json
from collections import defaultdict
from dataclasses import astuple, dataclass, replace
from enum import StrEnum

from sync_project.interfaces.plan import TableMapping
from sync_project.model.status import Phase
from sync_project.operations.health_report import Check, SyncHealth

# A sync that has just started, or whose server is restarting, is behind for a moment.
BEHIND_SECONDS = 120.0
# A fault that comes and goes is one incident.
RECOVERY_SECONDS = 60.0

_WHOLE_SYNC = ""


class Trouble(StrEnum):
    PARKED = "parked"
    BEHIND = "behind"
    DIFFERENT = "different"


_Key = tuple[Trouble, str]


@dataclass(frozen=True)
class _Incident:
    began_at: float
    raised: bool = False
    well_since: float | None = None


class Incidents:
    """The open incidents of one sync. Being behind is one for the sync, and the others are one for a table."""

    def __init__(self, stored: str | None = None) -> None:
        self._open: dict[_Key, _Incident] = {
            (Trouble(trouble), name): _Incident(*rest) for trouble, name, *rest in json.loads(stored or "[]")
        }

    def __len__(self) -> int:
        return len(self._open)

    def stored(self) -> str:
        return json.dumps([[*key, *astuple(incident)] for key, incident in self._open.items()])

    def update(self, health: SyncHealth, now: float) -> dict[Trouble, list[str]]:
        """Returns the lines of each alarm that is to be raised now."""
        found = self._troubles(health)
        self._close_all_but(found, health, now)
        alarms: dict[Trouble, list[str]] = defaultdict(list)
        for key, lines in found.items():
            trouble, incident = key[0], self._open.get(key, _Incident(now))
            due = trouble is not Trouble.BEHIND or now - incident.began_at >= BEHIND_SECONDS
            if due and not incident.raised:
                alarms[trouble] += lines
            self._open[key] = _Incident(incident.began_at, raised=incident.raised or due)
        return dict(alarms)

    def _troubles(self, health: SyncHealth) -> dict[_Key, list[str]]:
        found: dict[_Key, list[str]] = defaultdict(list)
        for problem in dict.fromkeys(map(str, health.problems)):
            found[Trouble.BEHIND, _WHOLE_SYNC].append(problem)
        for table in health.mappings:
            name, phase = table_name(table.status.mapping), table.status.phase
            failed = {each.check: each for each in table.findings if not each.passed}
            is_tried_again = phase is Phase.COPYING and (Trouble.PARKED, name) in self._open
            if phase is Phase.PARKED or is_tried_again:
                found[Trouble.PARKED, name].append(f"{name} is parked. {table.status.note}")
            elif lag := failed.get(Check.LAG):
                found[Trouble.BEHIND, _WHOLE_SYNC].append(f"{name} is behind. {lag.message}")
            if (equality := failed.get(Check.EQUALS_SOURCE)) and equality.severe:
                found[Trouble.DIFFERENT, name].append(f"{name} differs from its source. {equality.message}")
        return found

    def _close_all_but(self, found: dict[_Key, list[str]], health: SyncHealth, now: float) -> None:
        seen = {table_name(table.status.mapping) for table in health.mappings}
        for key in self._open.keys() - found.keys():
            incident = self._open[key]
            if health.problems and key[1] not in seen:
                continue  # A table that could not be read is not known to be well.
            well_since = now if incident.well_since is None else incident.well_since
            if incident.raised and now - well_since < RECOVERY_SECONDS:
                self._open[key] = replace(incident, well_since=well_since)
            else:
                del self._open[key]


def table_name(mapping: TableMapping) -> str:
    table = ".".join(mapping.label)
    return f"Shard {mapping.partition} of {table}" if mapping.shard else table
