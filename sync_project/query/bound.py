"""A query that is bound to the columns and types of its source."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import pyarrow as pa

from sync_project.interfaces.query import DimensionReaders, Lineage
from sync_project.model.rows import as_type, no_rows
from sync_project.model.schema import Column
from sync_project.model.selection import Condition
from sync_project.query.evaluation import Frame, Program, row_digests
from sync_project.query.fitting import Output
from sync_project.query.lookups import Lookup
from sync_project.query.pushdown import necessary_condition
from sync_project.query.scope import Expression


class Bound:
    def __init__(
        self, outputs: Sequence[Output], conditions: Sequence[Expression] = (), lookups: Sequence[Lookup] = ()
    ) -> None:
        expressions = [output.expression for output in outputs]
        joining = [expression for lookup in lookups for expression in lookup.expressions]
        read = {slot for expression in (*expressions, *conditions, *joining) for slot in expression.reads}
        self._outputs, self._conditions = outputs, conditions
        self._slots = [slot for slot in read if not slot.table]
        self._lookups = [(lookup, lookup.wanted(read)) for lookup in lookups]
        # Rows that fail a condition on the source alone need no lookup.
        self._early = Program([], [c for c in conditions if lookups and not c.last_table])
        self._last = Program(expressions, [c for c in conditions if not lookups or c.last_table])

        self.columns = tuple(output.column for output in outputs)
        self.inputs = frozenset(slot.column.name for slot in self._slots)
        self.passed = {
            output.column.name: slot.column.name
            for output in outputs
            if (slot := output.expression.slot) and not slot.table and output.one_to_one
        }
        self.lineage = {
            o.column.name: frozenset(slot.lineage for slot in o.expression.reads) for o in outputs
        }
        self.volatile = frozenset(output.column.name for output in outputs if output.expression.volatile)
        steady = not (any(c.volatile for c in conditions) or any(lookup.filters for lookup in lookups))
        self.repeatable = steady and not self.volatile
        self.has_filter = bool(conditions)
        self.filtered_by = frozenset(s.column.name for c in conditions for s in c.reads) if steady else None

    @cached_property
    def necessary_condition(self) -> Condition:
        return necessary_condition(self._conditions)

    def digests(self, rows: pa.Table, columns: Collection[str]) -> pa.ChunkedArray:
        types = [str(slot.column.type) for _, wanted in self._lookups for slot in wanted]
        return row_digests(rows.select(sorted(columns)), " ".join(types))

    def evaluate(self, rows: pa.Table, readers: DimensionReaders | None = None) -> tuple[pa.Table, pa.Array]:
        if not rows.num_rows:
            return no_rows(output.column for output in self._outputs), pa.arange(0, 0)
        columns = {
            slot.name: as_type(rows.column(slot.column.name), slot.column.type) for slot in self._slots
        }
        frame = Frame(rows, pa.arange(0, rows.num_rows), columns)
        if self._lookups:
            frame = frame.kept(self._early.run(frame)[1])
        for lookup, wanted in self._lookups:
            frame = lookup.run(frame, wanted, readers or {})
        results, kept = self._last.run(frame)
        frame = Frame(rows, frame.numbers.take(kept) if self._lookups else kept, {})
        fitted = [output.fitted(values, frame) for output, values in zip(self._outputs, results, strict=True)]
        return pa.Table.from_arrays(fitted, [output.column.name for output in self._outputs]), frame.numbers


class BoundMirror(Bound):
    """Computed columns among the source's own. `carried` has the source column of each of those, by output."""

    def __init__(
        self,
        columns: Sequence[Column],
        carried: Mapping[str, str],
        computed: Sequence[Output],
        conditions: Sequence[Expression] = (),
    ) -> None:
        super().__init__(computed, conditions)
        self._carried = carried
        self.columns = tuple(columns)
        self.passed = {**carried, **self.passed}
        self.lineage = {name: frozenset({Lineage((), own)}) for name, own in carried.items()} | self.lineage

    def evaluate(self, rows: pa.Table, readers: DimensionReaders | None = None) -> tuple[pa.Table, pa.Array]:
        computed, numbers = super().evaluate(rows, readers)
        kept = rows if len(numbers) == rows.num_rows else rows.take(numbers)
        given = dict(zip(kept.column_names, kept.columns, strict=True))
        have = {name: given[own] for name, own in self._carried.items() if own in given}
        have.update(zip(computed.column_names, computed.columns, strict=True))
        return pa.table({c.name: have[c.name] for c in self.columns if c.name in have}), numbers
