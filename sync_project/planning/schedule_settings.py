"""The SET keys that say when and how widely a sync runs, and when it is compared."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import fields
from datetime import datetime
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from sync_project.connectors.common.option_types import read_choice, read_duration, read_whole_number
from sync_project.frontends.description import Option
from sync_project.interfaces.plan import Schedules
from sync_project.model.audit import AuditSettings

_CRON_NAMES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
# L, W and # are refused, because cron implementations disagree on them.
_CRON_FIELD = re.compile(r"(?:[0-9*/,-]|[a-z]{3})+")
_PLAIN_FIELD = re.compile(r"\*(/\d+)?|\w+(,\w+)*")
_RANGE = re.compile(r"\w+-\w+(/\d+)?")


def _read_cron(value: str) -> str:
    from cronsim import CronSim, CronSimError

    fields = _CRON_NAMES.get(value.lower(), value.lower()).split()
    remedy = "Give minute, hour, day of month, month and day of week, such as '30 2 * * *'."
    if len(fields) != 5 or not all(map(_CRON_FIELD.fullmatch, fields)):
        raise ValueError(remedy)
    if "*" not in (fields[2], fields[4]):
        raise ValueError(
            "Give days of the month or days of the week, and * for the other: crons differ on both."
        )
    try:
        next(cron := CronSim(" ".join(fields), datetime.now()))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"{str(error) or 'That time never comes'}. {remedy}") from None
    values: list[Collection[object]] = [cron.minutes, cron.hours, cron.days, cron.months, cron.weekdays]
    return " ".join(map(_unambiguous, fields, values))


def _unambiguous(field: str, values: Collection[object]) -> str:
    """Dagster takes `7-7` and `23/2` for whole cycles, so all but the usual forms are spelt out."""
    if _PLAIN_FIELD.fullmatch(field) or (_RANGE.fullmatch(field) and len(values) > 1):
        return field
    return ",".join(sorted(map(str, values), key=int))


@cache
def _read_zone(value: str) -> str:
    names = available_timezones() - {"localtime"} | {"UTC"}
    if name := next((name for name in names if name.lower() == value.lower()), None):
        return name
    raise ValueError("Give the name of a time zone, such as 'Europe/Berlin' or 'UTC'.")


def _read_interval(value: str) -> float | None:
    if value.lower() == "off":
        return None
    with suppress(ValueError):
        if (seconds := read_duration(value)) >= 1:
            return seconds
    raise ValueError("Give 'off', or a second or more with its unit (s, min, h or d), such as '24 h'.")


def _read_budget(value: str) -> float:
    if (match := re.fullmatch(r"([0-9]{1,3}(\.[0-9]{1,6})?) ?%", value)) and 0 < float(match[1]) <= 100:
        return float(match[1]) / 100
    raise ValueError("Give a percentage above 0 and up to 100, such as '5%'.")


def _read_parallelism(value: str) -> int:
    """To Flink, -1 means the default."""
    return 1 if value == "-1" else read_whole_number(value, 1, 32_768)


# Maps each key to its field of Schedules or AuditSettings, and its reader.
# Flink writes `time-zone`, and Dagster `timezone`.
SCHEDULE_SETTINGS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "schedule.cron": ("materialize", _read_cron),
    "verify.cron": ("verify", _read_cron),
    "verify.interval": ("interval", _read_interval),
    "verify.budget": ("budget", _read_budget),
    "verify.repair": ("repairs", lambda value: read_choice(value, "true", "false") == "true"),
    "parallelism.default": ("parallelism", _read_parallelism),
    "schedule.time-zone": ("time_zone", _read_zone),
    "schedule.timezone": ("time_zone", _read_zone),
}


def schedules_of(settings: Iterable[Option]) -> Schedules:
    given = {}
    for each in settings:
        if each.key in SCHEDULE_SETTINGS:
            name, read = SCHEDULE_SETTINGS[each.key]
            given[name] = read(each.value.strip())
    audit = {each.name: given.pop(each.name) for each in fields(AuditSettings) if each.name in given}
    return Schedules(**given, audit=AuditSettings(**audit))
