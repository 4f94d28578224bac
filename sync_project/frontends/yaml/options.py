"""The options that only pipelines have. Any other key is passed on, and read as it is in a script."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sync_project.frontends.description import Option
from sync_project.frontends.yaml.document import Entry
from sync_project.model.errors import SyncError

_CLAUSES = "starrocks.create.table.properties"
_ICEBERG = "table.properties"
_BUCKETS, _PROPERTY = "table.create.num-buckets", "table.create.properties."


@dataclass(frozen=True)
class Vocabulary:
    """`chosen` has our key, and our value for each of Flink's that can be met. An empty one sets nothing.

    `refused` has the remedy for the keys that start so. Keys lose their `prefix`.
    """

    ignored: str = ""
    renamed: Mapping[str, str] = field(default_factory=dict)
    chosen: Mapping[str, tuple[str, Mapping[str, str]]] = field(default_factory=dict)
    refused: Mapping[str, str] = field(default_factory=dict)
    prefix: str = ""

    def translate(self, entries: Iterable[Entry]) -> list[Option]:
        options: dict[str, Option] = {}
        for entry in entries:
            if (option := self._option(entry)) is None:
                continue
            first = options.setdefault(option.key, option)
            if first.value != option.value:
                raise SyncError(
                    f"This option contradicts the one at {first.place}.", "Remove one.", entry.place
                )
        return list(options.values())

    def _option(self, entry: Entry) -> Option | None:
        key = entry.key
        if key in self.ignored.split():
            return None
        if key in self.chosen:
            ours, values = self.chosen[key]
            value = choice(entry, values)
            return Option(ours, value, entry.place) if value else None
        for start, remedy in self.refused.items():
            if key.startswith(start):
                raise SyncError(f"The option '{key}' is not supported.", remedy, entry.place)
        return replace(entry.option(), key=self.renamed.get(key, key.removeprefix(self.prefix)))


def choice(entry: Entry, values: Mapping[str, str]) -> str:
    word = entry.word()
    for theirs, ours in values.items():
        if theirs.replace("_", "") == word.replace("_", ""):
            return ours
    named = (
        f"'{entry.key}: {word}'" if re.fullmatch(r"[a-z_]{1,30}", word) else f"This value of '{entry.key}'"
    )
    raise SyncError(f"{named} is not supported.", f"Give {' or '.join(values)}.", entry.place)


MYSQL = Vocabulary("name", chosen={"schema-change.enabled": ("", {"true": ""})})

_MUTATIONS = {m: m.replace("_", "") for m in ("insert_or_update", "insert_or_replace", "insert_or_ignore")}
SINKS = {
    "postgres": Vocabulary("name"),
    "duckdb": Vocabulary("name"),
    "iceberg": Vocabulary(
        "name",
        chosen={
            "catalog.properties.type": (
                "catalog-type",
                {"hadoop": "", "hive": "hive", "rest": "rest", "glue": "glue", "sql": "sql"},
            )
        },
        prefix="catalog.properties.",
    ),
    "starrocks": Vocabulary("name", renamed={"dbname": "database-name"}),
    "hologres": Vocabulary("name", chosen={"mutatetype": ("mutatetype", _MUTATIONS)}),
}

PIPELINE = Vocabulary(
    ignored="""name schema.operator.uid operator.uid.prefix schema-operator.rpc-timeout flink-conf
        sink.partitioning.strategy transform.decimal.precision.mode transform.async-execution.enabled
        transform.async-execution.timeout transform.async-execution.capacity
        transform.async-execution.worker-threads""",
    renamed={"local-time-zone": "table.local-time-zone", "parallelism": "parallelism.default"},
    chosen={"execution.runtime-mode": ("scan.startup.mode", {"streaming": "", "batch": "snapshot"})},
    refused=dict.fromkeys(
        ("user-defined-function", "model"), "It needs a JVM. Use the functions of docs/expressions.md."
    ),
)

_EVENTS = (
    *("add.column", "alter.column.type", "alter.table.comment", "create.table"),
    *("drop.column", "drop.table", "rename.column", "truncate.table"),
)
_BEHAVIORS = {
    "lenient": "keep-dropped",
    "keep_dropped": "keep-dropped",
    "evolve": "evolve",
    "try_evolve": "evolve",
    "exception": "exception",
}


def schema_behavior(behavior: Entry | None, including: Entry | None, excluding: Entry | None) -> list[Option]:
    """Of the schema changes, only drops can be left out and keep the target's rows those of the source."""
    if behavior and behavior.word() == "ignore":
        cause = (
            "'schema.change.behavior: ignore' is not supported, since it loses the values of changed columns."
        )
        raise SyncError(cause, "Give lenient, evolve or exception.", behavior.place)
    options = [Option(behavior.key, choice(behavior, _BEHAVIORS), behavior.place)] if behavior else []
    left_out = (
        dict.fromkeys(set(_EVENTS) - _events(including) - {"create.table"}, including) if including else {}
    )
    left_out |= dict.fromkeys(_events(excluding), excluding) if excluding else {}
    for event, entry in sorted(left_out.items()):
        if event.startswith("drop."):
            options = [replace(o, value="keep-dropped") if o.value == "evolve" else o for o in options]
        elif event != "alter.table.comment":
            raise SyncError(
                f"'{entry.key}' leaves out {event}, after which the target would not equal the source.",
                "Leave out only drop.column and drop.table. To keep deleted rows, use 'sink.soft-delete'.",
                entry.place,
            )
    return options


def _events(entry: Entry) -> set[str]:
    events = set()
    for name in entry.names():
        tag = name.lower().removesuffix(".event")
        if not (found := [event for event in _EVENTS if f".{tag}." in f".{event}."]):
            raise SyncError(
                f"`{name}` is no kind of schema change.", f"Use {', '.join(_EVENTS)}.", entry.place
            )
        events.update(found)
    return events


def _is_table_clause(key: str) -> bool:
    return key == _BUCKETS or key.startswith(_PROPERTY)


def as_table_property(sink: str, option: Option) -> Option:
    """One of a transform's 'table-options' is a property of the server's, unless it is an option of ours."""
    prefix = {"starrocks": _PROPERTY, "hologres": "table_property.", "iceberg": f"{_ICEBERG}."}.get(sink, "")
    ours = option.key.startswith((prefix, "sink.", "schema.change.", _BUCKETS, _CLAUSES))
    return option if ours else replace(option, key=prefix + option.key)


def with_iceberg_properties(options: Sequence[Option]) -> list[Option]:
    """Joins the `table.properties.*` into one option. Of two, the later wins."""
    parts = [option for option in options if f"{option.key}.".startswith(f"{_ICEBERG}.")]
    pairs = []
    for part in parts:
        name = part.key.removeprefix(_ICEBERG).removeprefix(".")
        if name and ";" in part.value:
            raise SyncError(f"The value of '{part.key}' is not valid.", "Give no semicolon.", part.place)
        pairs.append(f"{name}={part.value}" if name else part.value)
    joined = [Option(_ICEBERG, ";".join(pairs), parts[-1].place)] if parts else []
    return [*(option for option in options if option not in parts), *joined]


def with_starrocks_clauses(options: Sequence[Option]) -> list[Option]:
    """Joins buckets and properties into what follows the columns of a CREATE TABLE. Of two, the later wins."""
    parts = {option.key: option for option in options if _is_table_clause(option.key)}
    if not parts:
        return list(options)
    place = list(parts.values())[-1].place
    clauses = [option.value for option in options if option.key == _CLAUSES][-1:]
    if buckets := parts.pop(_BUCKETS, None):
        if not re.fullmatch(r"[1-9][0-9]{0,8}", buckets.value.strip()):
            raise SyncError(f"The value of '{_BUCKETS}' is not valid.", "Give a whole number.", buckets.place)
        clauses.append(f"BUCKETS {buckets.value.strip()}")
    pairs = [f"{_quoted(key.removeprefix(_PROPERTY))} = {_quoted(each.value)}" for key, each in parts.items()]
    clauses += [f"PROPERTIES ({', '.join(pairs)})"] if pairs else []
    rest = [option for option in options if not _is_table_clause(option.key) and option.key != _CLAUSES]
    return [*rest, Option(_CLAUSES, " ".join(clauses), place)]


def _quoted(text: str) -> str:
    return '"' + text.strip().replace("\\", "\\\\").replace('"', '\\"') + '"'
