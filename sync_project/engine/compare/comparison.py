"""Which rows and columns of a task can be compared, and what the target should hold for a source row."""

import json
from collections.abc import Collection
from decimal import Context, Decimal

import pyarrow as pa

from sync_project.engine.materialize.registry import materializer_of
from sync_project.engine.materialize.transform import stamp_columns
from sync_project.engine.rules.view import visible_rows
from sync_project.engine.state.task_state import TaskState
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.query import BoundQuery
from sync_project.model.rows import Rows, arrow_type
from sync_project.model.schema import TableSchema
from sync_project.model.settings import Mutation
from sync_project.model.types import Kind

_EXACT = Context(prec=1000)


class Comparison:
    """For a task that has been published. Rows are told apart by `key` or, if that is empty, by all `columns`.

    `source_key` has the column of `key` that holds each column of the source's key as it is, or else is empty.
    `written` is an INSERT's table of keys. If there is an `obstacle`, nothing can be compared.
    """

    def __init__(self, mapping: TableMapping, state: TaskState, layout: TableSchema) -> None:
        self.mapping, self.schema = mapping, materializer_of(mapping).schema_to_read(state)
        settings, source = mapping.settings, self.schema.table
        output = materializer_of(mapping).output(state, layout)
        self.into, self.written, self._transform = output.into, output.written_keys, output.transform
        query, passed = output.query, output.passed
        schema, scope = self.into.schema, dict(self.into.scope)
        stamps = stamp_columns(mapping, source)
        volatile = {*schema.volatile, *(_volatile_outputs(query, stamps) if query else ())}
        self.key = tuple(name for name in schema.row_key if name not in scope)
        own = [name for name in schema.names if name not in scope]
        first_wins = settings.mutation is Mutation.IGNORE and self.key
        self.columns = list(self.key) if first_wins else [name for name in own if name not in volatile]
        self.left_out = tuple(name for name in own if name not in {*self.columns, *schema.volatile})
        held = {passed[name]: name for name in self.key if name in passed}
        holds_key = held.keys() >= set(source.key) and not self.schema.has_hashed_key
        self.source_key = {name: held[name] for name in source.key} if holds_key else {}
        steady = query is None or (query.filtered_by is not None and stamps.isdisjoint(query.filtered_by))
        self.left_out += () if steady else ("which rows pass the filter",)
        self.counts_missing = steady and settings.startup.copies
        self.counts_extra = steady and not settings.ignore_deletes and not (self.written and not self.key)
        self.mends_by_key = bool(self.source_key) and not first_wins and not settings.key
        self.obstacle = ""
        if set(source.volatile) >= set(source.names):
            self.obstacle = "Its rows are events, which the source table does not keep."
        elif not self.columns or volatile.intersection(self.key):
            self.obstacle = "Its rows are known only by values that come from a lookup, the clock or the log."

    @property
    def misses_changes(self) -> bool:
        """Whether the rows can be found equal though the source has a change that belongs in the target."""
        keeps_extra = self.counts_extra or self.mapping.settings.ignore_deletes
        return bool(self.obstacle or self.left_out) or not (self.counts_missing and keeps_extra)

    @property
    def shares_key_order(self) -> bool:
        return bool(self.key) and tuple(self.source_key.values()) == self.key

    @property
    def identity(self) -> Collection[str]:
        return self.key or self.columns

    @property
    def key_schema(self) -> pa.Schema:
        return pa.schema([(name, arrow_type(self.into.layout.column(name).type)) for name in self.key])

    def expected(self, rows: Rows) -> pa.Table:
        return self._transform(visible_rows(self.mapping, self.schema.view, rows)).table.select(self.columns)

    def source_keys(self, keys: pa.Table) -> pa.Table:
        return pa.table({name: keys.column(held) for name, held in self.source_key.items()})

    def canonical(self, rows: pa.Table) -> pa.Table:
        """With one spelling for each JSON document. That is slow, so most rows are compared without it."""
        for index, name in enumerate(rows.column_names):
            if self.into.layout.column(name).type.kind is Kind.JSON:
                texts = [text and _canonical_json(text) for text in rows.column(index).to_pylist()]
                rows = rows.set_column(index, name, pa.array(texts, pa.large_string()))
        return rows


def _volatile_outputs(query: BoundQuery, stamps: Collection[str]) -> set[str]:
    stamped = (name for name, reads in query.lineage.items() if any(r.column in stamps for r in reads))
    return {*query.volatile, *stamped}


def _canonical_json(text: str) -> str:
    try:
        document = json.loads(text, parse_float=Decimal, parse_int=Decimal)
    except (ValueError, RecursionError):
        return text
    # No document has a NUL as a key, so this cannot be taken for one of its own objects.
    return json.dumps(
        document, sort_keys=True, default=lambda n: {"\0": str((n or Decimal()).normalize(_EXACT))}
    )
