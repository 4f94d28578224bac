"""SQL that moves between instants and the wall clock of a time zone."""

from datetime import timedelta

from sync_project.model.errors import TableError
from sync_project.model.zones import zone_named
from sync_project.query.values import quoted


def _offset(zone: str) -> int | None:
    """Returns a fixed zone's offset in seconds, and None for a zone whose offset varies."""
    try:
        offset = timedelta() if zone == "UTC" else zone_named(zone).utcoffset(None)
    except (ValueError, LookupError, OSError):
        raise TableError(
            f"There is no time zone {zone!r}.", "Write one like Asia/Shanghai or +08:00."
        ) from None
    return None if offset is None else int(offset.total_seconds())


def to_local(instant: object, zone: str) -> str:
    if (offset := _offset(zone)) is not None:
        return f"({instant} + to_seconds({offset}))"
    return f"timezone({quoted(zone)}, make_timestamptz(epoch_us({instant})))"


def to_instant(local: object, zone: str, *, take_later: bool = False) -> str:
    """A time that comes twice is the earlier one in java.time, and the later in DuckDB and Java's Calendar."""
    if (offset := _offset(zone)) is not None:
        return f"({local} - to_seconds({offset}))"
    if take_later:
        return f"make_timestamp(epoch_us(timezone({quoted(zone)}, {local})))"
    later = f"make_timestamp(epoch_us(timezone({quoted(zone)}, wall)))"
    earlier = f"make_timestamp(epoch_us(timezone({quoted(zone)}, wall - INTERVAL 1 DAY)) + 86400000000)"
    choice = f"CASE WHEN {to_local(earlier, zone)} = wall THEN {earlier} ELSE {later} END"
    return f"list_transform([{local}], lambda wall: {choice})[1]"
