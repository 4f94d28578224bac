"""The keys that SET takes."""

from collections.abc import Callable, Iterable

from sync_project.connectors.common.option_types import read_choice, read_duration, read_time_zone
from sync_project.connectors.registry import CONNECTORS
from sync_project.frontends.description import Option
from sync_project.planning.configuration import check_value, invalid_value
from sync_project.planning.option_keys import unknown_option
from sync_project.planning.schedule_settings import SCHEDULE_SETTINGS

_LOCAL_ZONE = "table.local-time-zone"


def _read_runtime_mode(value: str) -> None:
    if value.lower() not in ("streaming", "automatic"):
        raise ValueError("Give 'streaming'. To catch up and then stop, use sync-project run --once.")


def _read_local_zone(value: str) -> str | None:
    return None if value.lower() in ("default", "systemdefault") else read_time_zone(value)


def local_time_zone(settings: Iterable[Option]) -> str | None:
    return next((_read_local_zone(each.value.strip()) for each in settings if each.key == _LOCAL_ZONE), None)


def _under(prefix: str, *names: str) -> dict[str, Callable[[str], object]]:
    return {f"{prefix}.{name}": str for name in names}


# Flink's own settings, each with the check of its value. Most have no effect here.
FLINK_SETTINGS: dict[str, Callable[[str], object]] = {
    "execution.checkpointing.interval": read_duration,
    "execution.checkpointing.timeout": read_duration,
    "execution.checkpointing.min-pause": read_duration,
    "execution.checkpointing.mode": lambda value: read_choice(value, "exactly-once", "at-least-once"),
    _LOCAL_ZONE: _read_local_zone,
    "execution.runtime-mode": _read_runtime_mode,
    **_under(
        "execution.checkpointing",
        "aligned-checkpoint-timeout",
        "checkpoints-after-tasks-finish.enabled",
        "dir",
        "externalized-checkpoint-retention",
        "incremental",
        "interval-during-backlog",
        "max-concurrent-checkpoints",
        "num-retained",
        "savepoint-dir",
        "storage",
        "tolerable-failed-checkpoints",
        "unaligned",
        "unaligned.enabled",
    ),
    **_under("state", "backend", "backend.type", "backend.incremental", "checkpoints.dir", "savepoints.dir"),
    **_under("restart-strategy", "type", "fixed-delay.attempts", "fixed-delay.delay"),
    **_under("pipeline", "name", "operator-chaining", "operator-chaining.enabled"),
    **_under("table", "dynamic-table-options.enabled", "optimizer.source-merge.enabled"),
    **_under("table.exec", "state.ttl", "source.idle-timeout", "sink.upsert-materialize"),
    **_under("table.exec.mini-batch", "enabled", "allow-latency", "size"),
    **_under("sql-client", "execution.result-mode", "verbose"),
    "parallelism.default": str,
    "restart-strategy": str,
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
        raise unknown_option(option, known, {key for model in models for key in model.unsupported_keys})
    check_value(option, owner)
