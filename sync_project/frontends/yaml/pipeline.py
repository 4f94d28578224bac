"""Turns a Flink CDC pipeline into steps: two catalogs, settings, and one transfer."""

import re
from collections.abc import Collection, Iterator, Sequence

from sync_project.frontends.description import CreateCatalog, Name, Option, PipelineTransfer, Step
from sync_project.frontends.sql.cursor import Variables
from sync_project.frontends.yaml import options as flink
from sync_project.frontends.yaml.document import Block, Entry, read_document
from sync_project.frontends.yaml.rules import route_rules, transform_rules
from sync_project.model.errors import SyncError
from sync_project.model.settings import Metadata

_SECTIONS = ("source", "sink", "transform", "route", "pipeline")
_READABLE = (Metadata.TIME, Metadata.DATABASE, Metadata.TABLE)
# A catalog needs a default database, and a pipeline names none. This one is on every server.
_NO_DATABASE = "information_schema"


def parse_pipeline(content: bytes, file: str, sync: str, variables: Variables) -> Iterator[Step]:
    """The catalogs are named after the sync, so that the assets of two pipelines have different keys."""
    document = read_document(content, file, variables).allow(_SECTIONS)
    source, sink = document.require("source").block(), document.require("sink").block()
    section = document.take("pipeline")
    pipeline = section.block() if section else Block("pipeline", document.place, {})
    source_type, sink_type = _connector(source, ("mysql",)), _connector(sink, flink.SINKS)

    including, excluding = source.require("tables").pattern(), source.take("tables.exclude")
    metadata = _metadata(source.take("metadata.list"))
    mode = pipeline.take("route-mode")
    first_route_only = bool(mode and flink.choice(mode, {"all_match": "", "first_match": "first"}))
    behavior = flink.schema_behavior(
        pipeline.take("schema.change.behavior") or sink.take("schema.change.behavior"),
        sink.take("include.schema.changes"),
        sink.take("exclude.schema.changes"),
    )
    settings = [*flink.PIPELINE.translate(pipeline), *behavior]
    reading = flink.MYSQL.translate(source)
    writing = flink.SINKS[sink_type.value].translate(sink)
    _check_agreement(settings, [*reading, *writing])
    transforms = transform_rules(document.take("transform"), metadata, sink_type.value, writing)

    if all(option.key != "default-database" for option in reading):
        named = re.match(r"([\w-]+)\.", including.text)
        reading.append(Option("default-database", named[1] if named else _NO_DATABASE, including.place))
    of_transfer = []
    if sink_type.value == "starrocks":
        of_transfer = [option for option in writing if option.key == "database-name"]
        writing = flink.with_starrocks_clauses([option for option in writing if option not in of_transfer])
        writing.append(Option("dbname", of_transfer[0].value if of_transfer else _NO_DATABASE, sink.place))
    if sink_type.value == "iceberg":
        writing = flink.with_iceberg_properties(writing)
    stem = re.sub(r"\W", "_", sync)
    sink_name = (
        re.sub("[^a-z0-9]", "", f"{sync.lower()}sink") if sink_type.value == "hologres" else f"{stem}_sink"
    )
    origin, target = Name((f"{stem}_source",), source.place), Name((sink_name,), sink.place)

    yield CreateCatalog(origin, (source_type, *reading), False, source.place)
    yield CreateCatalog(target, (sink_type, *writing), False, sink.place)
    yield from settings
    yield PipelineTransfer(
        target,
        origin,
        tuple(of_transfer),
        (),
        source.place,
        including,
        excluding.pattern() if excluding else None,
        transforms,
        route_rules(document.take("route")),
        first_route_only,
    )


def _connector(block: Block, supported: Collection[str]) -> Option:
    entry = block.require("type")
    if (kind := entry.word()) not in supported:
        named = f"A {block.name} of type '{kind}'" if re.fullmatch(r"\w{1,20}", kind) else "This type"
        raise SyncError(f"{named} is not supported.", f"Use {' or '.join(supported)}.", entry.place)
    return Option("type", kind, entry.place)


def _metadata(entry: Entry | None) -> list[Metadata]:
    names = [name.lower() for name in entry.names()] if entry else []
    if entry and not set(names) <= set(_READABLE):
        remedy = f"Give any of {', '.join(_READABLE)}, with commas between them."
        raise SyncError("The value of 'metadata.list' is not valid.", remedy, entry.place)
    return list(map(Metadata, names))


def _check_agreement(settings: Sequence[Option], options: Sequence[Option]) -> None:
    """A setting would silently outrank the option of a catalog."""
    for setting in settings:
        for option in options:
            if option.key == setting.key and option.value.strip().lower() != setting.value.strip().lower():
                raise SyncError(
                    f"This option contradicts the one at {option.place}.", "Remove one.", setting.place
                )
