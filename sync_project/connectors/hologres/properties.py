"""What Hologres's table properties may hold. They go by their option keys."""

import re
from collections.abc import Callable, Collection, Mapping

from sync_project.connectors.common.option_types import read_choice, read_whole_number
from sync_project.model.errors import TableError
from sync_project.model.types import DataType, Kind

PREFIX = "table_property."
_ORDERS = ("asc", "desc")
# The properties that list columns, with the words that may follow a column.
_MODES: Mapping[str, tuple[str, ...]] = {
    "distribution_key": (),
    "clustering_key": _ORDERS,
    "event_time_column": (),
    "segment_key": (),
    "bitmap_columns": ("on", "off"),
    "dictionary_encoding_columns": ("on", "off", "auto"),
}
_PLACEMENT = ("distribution_key", "clustering_key", "event_time_column", "segment_key")
_SORTING = frozenset(PREFIX + name for name in _PLACEMENT[1:])
_TIME_TO_LIVE, _DAY_SECONDS = f"{PREFIX}time_to_live_in_seconds", 86_400
FIXED = frozenset(PREFIX + name for name in ("orientation", "table_group", *_PLACEMENT))
KEYS = FIXED | {PREFIX + name for name in (*_MODES, "time_to_live_in_seconds", "binlog.level", "binlog.ttl")}
_ITEM = re.compile(r'\s*(?:"((?:[^"]|"")+)"|([^\s",:]+))\s*(?::\s*(\w+)\s*)?(?:,(?!\Z)|\Z)')

Item = tuple[str, str]


def read_property(name: str, value: str) -> str:
    """Raises a ValueError that says what to give instead."""
    if name in _MODES:
        _items(PREFIX + name, value)
    elif name == "orientation":
        return read_choice(value.replace(" ", ""), "column", "row", "row,column", "column,row")
    elif name == "binlog.level":
        return read_choice(value, "replica", "none")
    elif name != "table_group":
        read_whole_number(value, 1, 10**18 - 1)
    elif not value:
        raise ValueError("Give the name of a table group.")
    return value


def resolved(
    properties: Mapping[str, str], columns: Mapping[str, str], key: Collection[str]
) -> dict[str, str]:
    """Checks the properties against a table. `columns` maps each column to its name in Hologres."""

    def find(name: str, under: str) -> str:
        found = [name] if name in columns else [each for each in columns if each.lower() == name.lower()]
        if len(found) != 1:
            raise TableError(
                f"The property '{under}' names the column {name}, which the table does not have.",
                f"Choose from: {', '.join(columns)}.",
            )
        return columns[found[0]]

    result = _rewritten(properties, find)
    if int(result.get(_TIME_TO_LIVE, _DAY_SECONDS)) < _DAY_SECONDS:
        raise TableError(f"The property '{_TIME_TO_LIVE}' is under a day.", f"Give {_DAY_SECONDS} or more.")
    for name, value in result.items():
        if fault := _key_fault(name, value, key):
            raise TableError(f"The property '{name}' {fault}.", "Change the property, or the key.")
    return result


def carried_over(
    properties: Mapping[str, str], columns: Mapping[str, str], key: Collection[str]
) -> dict[str, str]:
    """Returns the properties that still apply after a table's columns or key have changed."""
    result = _rewritten(properties, lambda name, _: columns.get(name, ""))
    return {name: value for name, value in result.items() if value and not _key_fault(name, value, key)}


def fixed_columns(properties: Mapping[str, str]) -> set[str]:
    """The columns that Hologres will not drop."""
    lists = (key for key in FIXED & properties.keys() if key.removeprefix(PREFIX) in _MODES)
    return {name for key in lists for name, _ in _items(key, properties[key])}


def sorting_columns(properties: Mapping[str, str]) -> dict[str, str]:
    """The columns that files are sorted or split by, each with its property. Hologres wants them NOT NULL."""
    return {
        name: key for key in sorted(_SORTING & properties.keys()) for name, _ in _items(key, properties[key])
    }


def can_sort_by(stored: DataType) -> bool:
    return stored.kind not in (Kind.FLOAT, Kind.DOUBLE, Kind.DECIMAL)


def without_sorting_by(properties: Mapping[str, str], columns: Collection[str]) -> dict[str, str]:
    result = _rewritten(properties, lambda name, key: "" if key in _SORTING and name in columns else name)
    return {key: value for key, value in result.items() if value}


def _key_fault(name: str, value: str, key: Collection[str]) -> str:
    if name == f"{PREFIX}orientation" and value != "column" and not key:
        return "stores rows, which needs a primary key"
    if name == f"{PREFIX}distribution_key" and key and any(c not in key for c, _ in _items(name, value)):
        return f"may name only columns of the primary key ({', '.join(key)})"
    return ""


def _rewritten(properties: Mapping[str, str], rename: Callable[[str, str], str]) -> dict[str, str]:
    result = dict(properties)
    for key, value in properties.items():
        if key.removeprefix(PREFIX) in _MODES:
            items = ((rename(name, key), mode) for name, mode in _items(key, value))
            result[key] = ",".join(_spelt(name) + (mode and f":{mode}") for name, mode in items if name)
    return result


def _spelt(name: str) -> str:
    return name if re.fullmatch("[a-z_][a-z0-9_]*", name) else '"' + name.replace('"', '""') + '"'


def _items(key: str, value: str) -> list[Item]:
    modes, items, start = _MODES[key.removeprefix(PREFIX)], [], 0
    while start < len(value):
        match = _ITEM.match(value, start)
        mode = ((match and match[3]) or "").lower()
        if match is None or mode not in ("", *modes):
            endings = f" Each may end in {' or '.join(f':{mode}' for mode in modes)}." if modes else ""
            raise ValueError(f"Give column names with commas between them.{endings}")
        items.append((match[2] or match[1].replace('""', '"'), mode))
        start = match.end()
    return items
