"""What Dagster shows about a table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dagster as dg

from sync_project.connectors.type_names import target_types
from sync_project.interfaces.reports import TableStatus
from sync_project.model.audit import Audit
from sync_project.model.schema import Column, TableSchema
from sync_project.operations.equality import omission, open_doubt, proven_equal_at
from sync_project.orchestration.assets.column_notes import column_note
from sync_project.orchestration.names import as_markdown, asset_key

_NAMES_SHOWN = 5


def shape_metadata(
    name: str, schema: TableSchema | None, types: Mapping[str, str], origins: Mapping[str, str] = {}
) -> dict[str, Any]:
    """`types` has each column's type as its server spells it, and `origins` a sentence on where it comes from."""
    metadata: dict[str, Any] = {"dagster/table_name": name} if name else {}
    if schema:
        columns = [
            _table_column(column, schema, types.get(column.name, ""), origins.get(column.name, ""))
            for column in schema.columns
        ]
        metadata["dagster/column_schema"] = dg.TableSchema(columns)
    return metadata


def lineage_metadata(lineage: Iterable[tuple[str, Sequence[str], str]]) -> dict[str, Any]:
    """Each entry is a target column, an upstream table and the upstream column."""
    dependencies: dict[str, list[dg.TableColumnDep]] = {}
    for name, table, column in lineage:
        dependencies.setdefault(name, []).append(dg.TableColumnDep(asset_key(table), column))
    return {"dagster/column_lineage": dg.TableColumnLineage(dependencies)}


def table_metadata(status: TableStatus) -> dict[str, Any]:
    """The lineage of a query, and of names in lower case, is left to the asset's definition."""
    mapping = status.mapping
    metadata = {"dagster/row_count": status.rows} | _progress(status)
    if status.schema:
        types = target_types(mapping.target.catalog_type, status.schema)
        metadata |= shape_metadata(".".join(mapping.label), status.schema, types)
    if status.schema and not (mapping.query or mapping.settings.lower_case_names):
        copied = (name for name in status.schema.names if name not in status.schema.volatile)
        metadata |= lineage_metadata((name, mapping.source_label, name) for name in copied)
    return metadata


def inserted_metadata(statuses: Sequence[TableStatus]) -> dict[str, Any]:
    """There is no row count, since others may write the table too. `rows` counts the rows of these sources."""
    parts = [{"rows": status.rows} | _progress(status) for status in statuses]
    names = sorted({".".join(status.mapping.source_label) for status in statuses})
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    sources = {"sources": ", ".join(names[:_NAMES_SHOWN]) + more}
    if len(parts) == 1:
        return sources | parts[0]
    sums = {
        name: sum(part[name] for part in parts)
        for name in ("rows", "changes", "altered_values", "zero_dates")
    }
    lag = {"lag_seconds": max(part["lag_seconds"] for part in parts)}
    return sources | sums | lag | _comparison([status.audit for status in statuses])


def shard_metadata(status: TableStatus, table_rows: int | None) -> dict[str, Any]:
    """The columns are left to the asset's definition, so that a thousand shards do not each store them."""
    total = {} if table_rows is None else {"dagster/row_count": table_rows}
    shard = {"dagster/partition_row_count": status.rows, "shard": status.mapping.partition}
    return shard | total | _progress(status)


def about_shard(status: TableStatus, text: str) -> str:
    """A table's page shows the latest event of any shard, which must not read as if it were about them all."""
    return f"Shard {status.mapping.partition}: {text}" if status.mapping.shard else text


def _progress(status: TableStatus) -> dict[str, Any]:
    texts = {"position": status.position, "note": status.note and about_shard(status, status.note)}
    return {
        "lag_seconds": round(float(status.lag_seconds or 0), 3),
        "changes": status.changes,
        "altered_values": status.altered_values,
        "zero_dates": status.zero_dates,
        **{name: text for name, text in texts.items() if text},
        **_comparison([status.audit]),
    }


def _comparison(audits: Sequence[Audit]) -> dict[str, Any]:
    """A table with several sources is proven equal only if each is. The first of them with a text gives it."""
    texts = {
        "mended_why": (audit.mended_why for audit in audits),
        "doubt": map(open_doubt, audits),
        "difference": (audit.difference for audit in audits),
        "not_compared": map(omission, audits),
    }
    proven = min(proven_equal_at(audit) or 0.0 for audit in audits)
    return {
        "mended_rows": sum(audit.mended for audit in audits),
        **({"proven_equal_at": dg.MetadataValue.timestamp(proven)} if proven else {}),
        **{name: text for name, each in texts.items() if (text := next(filter(None, each), ""))},
    }


def _table_column(column: Column, schema: TableSchema, type_name: str, origin: str) -> dg.TableColumn:
    # We track only the key, so no other column shows a constraint.
    constraints = dg.TableColumnConstraints(nullable=False, other=["primary key"])
    return dg.TableColumn(
        column.name,
        type_name or str(column.type),
        description=as_markdown(
            " — ".join(filter(None, [column.comment, column_note(column, schema), origin]))
        )
        or None,
        constraints=constraints if column.name in schema.key else None,
    )
