"""The `transform` and `route` lists of a pipeline."""

from collections.abc import Collection, Sequence

from sync_project.frontends.description import ColumnList, Option, Pattern, RouteRule, TransformRule
from sync_project.frontends.yaml.document import Block, Entry
from sync_project.frontends.yaml.options import (
    as_table_property,
    choice,
    with_iceberg_properties,
    with_starrocks_clauses,
)
from sync_project.model.errors import Place, SyncError
from sync_project.model.settings import Metadata

_ROUTE_KEYS = ("source-table", "sink-table", "replace-symbol", "description")
_TRANSFORM_KEYS = (
    *("source-table", "projection", "filter", "primary-keys", "partition-keys"),
    *("table-options", "table-options.delimiter", "converter-after-transform", "description"),
)


def route_rules(listed: Entry | None) -> tuple[RouteRule, ...]:
    rules = []
    for item in listed.items() if listed else ():
        block = item.block().allow(_ROUTE_KEYS)
        tables, target = block.require("source-table").pattern(), block.require("sink-table")
        symbol = block.take("replace-symbol")
        rules.append(
            RouteRule(tables, Pattern(target.text(), target.value_place), symbol.text() if symbol else "")
        )
    return tuple(rules)


def transform_rules(
    listed: Entry | None, metadata: Collection[Metadata], sink: str, sink_options: Sequence[Option]
) -> tuple[TransformRule, ...]:
    rules = []
    filtered: dict[str, Place] = {}
    for item in listed.items() if listed else ():
        block = item.block().allow(_TRANSFORM_KEYS)
        tables = block.require("source-table").pattern()
        if first := filtered.get(tables.text.lower()):
            raise SyncError(
                f"The rule at {first} filters the same tables. A table follows only its first rule, "
                "so the rows that this one is for would be lost.",
                "Make the two one rule, with OR in its filter and CASE in its projection.",
                tables.place,
            )
        projection, condition = block.take("projection"), block.take("filter")
        transform = None
        if projection or condition:
            from sync_project.query import parse_transform

            text, place = projection.expression() if projection else ("*", item.place)
            text = text.replace("\\*", " *", 1) if text.lstrip().startswith("\\*") else text
            transform = parse_transform(
                (text, place), condition.expression() if condition else None, metadata
            )
        if condition:
            filtered[tables.text.lower()] = tables.place
        given = _table_options(block)
        comment = given.pop("comment").value if "comment" in given else ""
        options = [as_table_property(sink, option) for option in given.values()]
        if sink == "starrocks" and options:
            inherited = [
                each for each in sink_options if each.key.startswith(("table.create.", "starrocks."))
            ]
            options = with_starrocks_clauses([*inherited, *options])
        if sink == "iceberg" and options:
            inherited = [each for each in sink_options if each.key.startswith("table.properties")]
            options = with_iceberg_properties([*inherited, *options])
        if converter := block.take("converter-after-transform"):
            options.append(
                Option("sink.soft-delete", choice(converter, {"soft_delete": "true"}), converter.place)
            )
        key, partitioned_by = _columns(block.take("primary-keys")), _columns(block.take("partition-keys"))
        rules.append(TransformRule(tables, transform, key, partitioned_by, comment, tuple(options)))
    return tuple(rules)


def _columns(entry: Entry | None) -> ColumnList | None:
    if entry is None:
        return None
    return ColumnList(tuple(name.strip("`") for name in entry.names()), entry.value_place)


def _table_options(block: Block) -> dict[str, Option]:
    entry, delimiter = block.take("table-options"), block.take("table-options.delimiter")
    options: dict[str, Option] = {}
    if entry is None:
        return options
    for pair in filter(str.strip, entry.text().split(delimiter.option().value if delimiter else ",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (key and equals) or key.lower() in options:
            remedy = "Write key=value,key=value, each key once. For commas in values, set 'table-options.delimiter'."
            raise SyncError("The value of 'table-options' is not valid.", remedy, entry.place)
        options[key.lower()] = Option(key.lower(), value, entry.place)
    return options
