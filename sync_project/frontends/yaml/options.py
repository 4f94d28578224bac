"""Flink CDC's options, as ours. A key that is not listed here is passed on, and must be one of ours."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sync_project.frontends.description import Option
from sync_project.frontends.yaml.document import Entry
from sync_project.model.errors import SyncError

_TINYINT = "catalog.table.treat-tinyint1-as-boolean"
_CLAUSES = "starrocks.create.table.properties"
_BUCKETS, _PROPERTY = "table.create.num-buckets", "table.create.properties."
_SWITCH = {"true": "true", "false": "false"}


@dataclass(frozen=True)
class Vocabulary:
    """`chosen` has our key, and our value for each of Flink's that can be met. An empty one sets nothing.

    `refused` has the remedy for the keys that start so, unless they are `passed` or in another list.
    """

    ignored: str = ""
    renamed: Mapping[str, str] = field(default_factory=dict)
    chosen: Mapping[str, tuple[str, Mapping[str, str]]] = field(default_factory=dict)
    refused: Mapping[str, str] = field(default_factory=dict)
    passed: tuple[str, ...] = ()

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
            if key.startswith(start) and key not in (*self.passed, *self.renamed):
                raise SyncError(f"The option '{key}' is not supported.", remedy, entry.place)
        return replace(entry.option(), key=self.renamed.get(key, key))


def choice(entry: Entry, values: Mapping[str, str]) -> str:
    word = entry.word()
    for theirs, ours in values.items():
        if theirs.replace("_", "") == word.replace("_", ""):
            return ours
    named = (
        f"'{entry.key}: {word}'" if re.fullmatch(r"[a-z_]{1,30}", word) else f"This value of '{entry.key}'"
    )
    raise SyncError(f"{named} is not supported.", f"Give {' or '.join(values)}.", entry.place)


MYSQL = Vocabulary(
    ignored="""name scan.snapshot.fetch.size connect.max-retries heartbeat.interval chunk-meta.group.size
        scan.incremental.close-idle-reader.enabled scan.newly-added-table.enabled
        scan.binlog.newly-added-table.enabled scan.parse.online.schema.changes.enabled include-comments.enabled
        use.legacy.json.format scan.incremental.snapshot.enabled scan.incremental.snapshot.backfill.skip
        scan.incremental.snapshot.unbounded-chunk-first.enabled scan.incremental.snapshot.chunk.key-column
        scan.incremental.snapshot.metadata.release.enabled
        chunk-key.even-distribution.factor.lower-bound chunk-key.even-distribution.factor.upper-bound
        jdbc.properties.allowpublickeyretrieval jdbc.properties.characterencoding jdbc.properties.useunicode
        jdbc.properties.autoreconnect debezium.snapshot.locking.mode debezium.max.batch.size
        debezium.max.queue.size debezium.poll.interval.ms debezium.connect.keep.alive.interval.ms""",
    renamed={"jdbc.properties.servertimezone": "server-time-zone"},
    chosen={
        "schema-change.enabled": ("", {"true": ""}),
        "treat-tinyint1-as-boolean.enabled": (_TINYINT, _SWITCH),
        "jdbc.properties.tinyint1isbit": (_TINYINT, _SWITCH),
        "jdbc.properties.usessl": ("ssl-mode", {"true": "required", "false": "disabled"}),
        "jdbc.properties.sslmode": (
            "ssl-mode",
            {
                m: m.replace("_", "-")
                for m in ("disabled", "preferred", "required", "verify_ca", "verify_identity")
            },
        ),
    },
    refused={
        "jdbc.properties.": "There is no JDBC driver here. For TLS, use 'ssl-mode' and 'ssl-ca'.",
        "debezium.": "There is no Debezium here. Remove it, and use 'scan.startup.mode' to choose where to start.",
    },
    passed=("debezium.column.exclude.list", "debezium.column.include.list"),
)

_MUTATIONS = {m: m.replace("_", "") for m in ("insert_or_update", "insert_or_replace", "insert_or_ignore")}
SINKS = {
    "postgres": Vocabulary("name"),
    "duckdb": Vocabulary("name"),
    "starrocks": Vocabulary(
        ignored="""name sink.scan-frequency.ms sink.at-least-once.use-transaction-stream-load
            sink.metric.histogram-window-size table.schema-change.timeout unicode-char.max-bytes""",
        renamed={"sink.io.thread-count": "sink.parallelism", "dbname": "database-name"},
    ),
    "hologres": Vocabulary(
        ignored="""name jdbcretrycount jdbcretrysleepinitms jdbcretrysleepstepms jdbcconnectionmaxidlems
            jdbcmetacachettl jdbcmetaautorefreshfactor jdbcwritebatchsize jdbcwritebatchbytesize
            jdbcenabledefaultfornotnullcolumn remove-u0000-in-text.enabled deduplication.enabled
            createparttable sink.insert.legacy-put-handler""",
        renamed={
            "jdbcwriteflushinterval": "sink.buffer-flush.interval-ms",
            "connection.ssl.mode": "ssl-mode",
            "connection.ssl.root-cert.location": "ssl-ca",
        },
        chosen={
            "mutatetype": ("mutatetype", _MUTATIONS),
            "sink.type-normalize-strategy": (
                "enabletypenormalization",
                {"standard": "false", "broaden": "true"},
            ),
            "sink.delete-strategy": (
                "ignoredelete",
                {"ignore_delete": "true", "delete_row_on_pk": "false", "changelog_standard": "false"},
            ),
        },
    ),
}

PIPELINE = Vocabulary(
    ignored="""name parallelism schema.operator.uid operator.uid.prefix schema-operator.rpc-timeout flink-conf
        sink.partitioning.strategy transform.decimal.precision.mode transform.async-execution.enabled
        transform.async-execution.timeout transform.async-execution.capacity
        transform.async-execution.worker-threads""",
    renamed={"local-time-zone": "table.local-time-zone"},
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
    prefix = {"starrocks": _PROPERTY, "hologres": "table_property."}.get(sink, "")
    ours = option.key.startswith((prefix, "sink.", "schema.change.", _BUCKETS, _CLAUSES))
    return option if ours else replace(option, key=prefix + option.key)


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
