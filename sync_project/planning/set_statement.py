"""The keys that SET takes."""

from collections.abc import Callable, Iterable

from sync_project.connectors.common.option_types import read_choice, read_duration, read_time_zone
from sync_project.connectors.flink_options import SET
from sync_project.connectors.registry import CONNECTORS
from sync_project.frontends.description import Option
from sync_project.planning.configuration import check_value, invalid_value
from sync_project.planning.option_keys import unknown_option
from sync_project.planning.schedule_settings import SCHEDULE_SETTINGS

_LOCAL_ZONE = "table.local-time-zone"


def _read_local_zone(value: str) -> str | None:
    return None if value.lower() in ("default", "systemdefault") else read_time_zone(value)


def local_time_zone(settings: Iterable[Option]) -> str | None:
    return next((_read_local_zone(each.value.strip()) for each in settings if each.key == _LOCAL_ZONE), None)


# Flink's own settings, each with the check of its value.
FLINK_SETTINGS: dict[str, Callable[[str], object]] = {
    "execution.checkpointing.interval": read_duration,
    "execution.checkpointing.timeout": read_duration,
    "execution.checkpointing.mode": lambda value: read_choice(value, "exactly-once", "at-least-once"),
    _LOCAL_ZONE: _read_local_zone,
}


def check_setting(option: Option) -> None:
    readers = FLINK_SETTINGS | {key: read for key, (_, read) in SCHEDULE_SETTINGS.items()}
    if option.key in readers:
        try:
            readers[option.key](option.value.strip())
        except ValueError as error:
            raise invalid_value(option, str(error)) from None
        return
    models = [connector.options for connector in CONNECTORS.values()]
    owner = next((model for model in models if option.key in model.tuning_keys), None)
    if owner is None:
        known = {*readers, *(key for model in models for key in model.tuning_keys)}
        raise unknown_option(option, known, SET)
    check_value(option, owner)
