"""Runs translated expressions in DuckDB, over Arrow."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.model.errors import Place, TableError
from sync_project.model.rows import arrow_type, key_text
from sync_project.model.types import Kind
from sync_project.query.functions.logic import connected
from sync_project.query.row_functions import ROW_FUNCTIONS
from sync_project.query.scope import Expression, Slot
from sync_project.query.values import is_wide, quoted

_local = threading.local()
_opening = threading.Lock()
_SETTINGS: dict[str, Any] = {
    "threads": 1,
    "enable_external_access": False,
    "autoload_known_extensions": False,
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "arrow_large_buffer_size": True,
    # These would hand conditions to Arrow, whose rules differ, or turn IN into a join.
    "disabled_optimizers": "filter_pushdown,in_clause",
}


@cache
def _database() -> Any:
    import duckdb

    database = duckdb.connect(config=_SETTINGS)
    for function in ROW_FUNCTIONS:
        function.register(database)
    return database


def _cursor() -> Any:
    if not hasattr(_local, "cursor"):
        with _opening:
            _local.cursor = _database().cursor()
    return _local.cursor


@dataclass(frozen=True)
class Frame:
    """`numbers` gives, for each row, its index in `origin`."""

    origin: pa.Table
    numbers: pa.Array
    columns: Mapping[str, pa.ChunkedArray]

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, indices: pa.Array) -> "Frame":
        columns = {name: values.take(indices) for name, values in self.columns.items()}
        return Frame(self.origin, self.numbers.take(indices), columns)

    def kept(self, indices: pa.Array) -> "Frame":
        """`indices` must be ascending and distinct."""
        return self if len(indices) == len(self) else self.take(indices)

    def joined(self, columns: Mapping[str, pa.ChunkedArray]) -> "Frame":
        return Frame(self.origin, self.numbers, {**self.columns, **columns})

    def row(self, index: int) -> str:
        if not self.origin.num_columns:
            return "this row"
        return f"the row with {key_text(self.origin, (), self.numbers[index].as_py())}"


def first_failure(count: int, fails: Callable[[int, int], bool]) -> int:
    """Finds the first failing row by binary search. `fails` takes a start and a length."""
    start = 0
    while count > 1:
        half = count // 2
        start, count = (start, half) if fails(start, half) else (start + half, count - half)
    return start


class Program:
    """Keeps the rows that meet the conditions, and computes the outputs for those."""

    def __init__(self, outputs: Sequence[Expression], conditions: Sequence[Expression] = ()) -> None:
        self._outputs, self._conditions = outputs, conditions
        self._computed = [output for output in outputs if not output.slot]
        self._reads = sorted(
            {s for e in (*self._computed, *conditions) for s in e.reads}, key=lambda s: s.name
        )
        self._sql = _select(self._computed, conditions)
        self._check()

    def _check(self) -> None:
        """Some faults, such as a bad regular expression, show only once DuckDB plans the query."""
        if self._computed or self._conditions:
            columns = {s.name: pa.chunked_array([], arrow_type(s.column.type)) for s in self._reads}
            empty = self._input(Frame(pa.table({}), pa.arange(0, 0), columns))
            if _fault(self._sql, empty):
                fault, place = self._blame(empty)
                raise TableError(f"This expression cannot be computed: {fault}.", "Correct it.", place)

    def run(self, frame: Frame) -> tuple[list[pa.ChunkedArray], pa.Array]:
        """Returns the outputs, and the indices of the rows that were kept."""
        results: list[pa.ChunkedArray] = []
        kept = pa.arange(0, len(frame))
        if self._computed or self._conditions:
            numbers, *results = self._execute(frame).columns
            kept = numbers.combine_chunks()
        computed, outputs = iter(results), []
        for output in self._outputs:
            if output.slot:
                values = frame.columns[output.slot.name]
                outputs.append(values if len(kept) == len(frame) else values.take(kept))
            else:
                values, wanted = next(computed), arrow_type(output.type)
                outputs.append(values if values.type == wanted else values.cast(wanted))
        return outputs, kept

    def _input(self, frame: Frame) -> pa.Table:
        columns = {slot.name: _for_duckdb(slot, frame.columns[slot.name]) for slot in self._reads}
        return pa.Table.from_arrays([pa.arange(0, len(frame)), *columns.values()], ["n", *columns])

    def _execute(self, frame: Frame) -> pa.Table:
        rows = self._input(frame)
        try:
            return _query(self._sql, rows)
        except _FailedError:
            index = first_failure(
                len(frame), lambda start, count: bool(_fault(self._sql, rows.slice(start, count)))
            )
            fault, place = self._blame(rows.slice(index, 1))
            raise TableError(
                f"This expression cannot be computed for {frame.row(index) if len(frame) else 'any row'}: {fault}.",
                "Correct the row, or allow for it with CASE, TRY_CAST or a CAST to a wider type.",
                place,
            ) from None

    def _blame(self, rows: pa.Table) -> tuple[str, Place | None]:
        trials = [(_select([], self._conditions[: n + 1]), e) for n, e in enumerate(self._conditions)]
        trials += [(_select([output], self._conditions), output) for output in self._computed]
        for sql, expression in trials:
            if fault := _fault(sql, rows):
                return fault, expression.node.place
        return _fault(self._sql, rows) or "DuckDB failed", None


def row_digests(rows: pa.Table, salt: str) -> pa.ChunkedArray:
    """Digests are stored, so they use stable MD5 and Arrow's text. Widening a column does not change them."""

    def spelt(values: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_boolean(values.type) or values.type in (pa.duration("us"), pa.timestamp("us", "UTC")):
            values = values.cast(pa.int64())
        return values if pa.types.is_large_binary(values.type) else values.cast(pa.large_string())

    names = [f"c{number}" for number in range(rows.num_columns)]
    parts = "".join(f", coalesce(md5({name}), '-')" for name in names)
    sql = f"SELECT CAST('0x' || left(md5(concat({quoted(salt)}{parts})), 15) AS BIGINT) FROM batch"
    batch = pa.table([pa.arange(0, len(rows)), *map(spelt, rows.columns)], ["n", *names])
    return _query(sql, batch).column(0)


class _FailedError(Exception):
    pass


def _select(outputs: Sequence[Expression], conditions: Sequence[Expression]) -> str:
    listed = "".join(f", {output.value} AS o{number}" for number, output in enumerate(outputs))
    where = f" WHERE {connected('AND', [c.value for c in conditions])}" if conditions else ""
    return f"SELECT n{listed} FROM batch{where}"


def _query(sql: str, rows: pa.Table) -> pa.Table:
    import duckdb

    cursor = _cursor()
    try:
        cursor.register("batch", rows)  # Only this cursor sees the table.
        return _within_calendar(cursor.sql(sql).to_arrow_table())
    except (duckdb.Error, OSError) as error:
        message = re.sub(
            r"^(\w+( \w+)* Error: )+| when casting from source column.*", "", str(error).partition("\n")[0]
        )
        message = re.sub(r"^.*executing the UDF: \w+: ", "", message)
        if message.startswith("Division by zero"):  # The rest of the message quotes the translated SQL.
            message = "division by zero"
        raise _FailedError(re.split(r"\. (?:You|Use) ", message)[0].rstrip(".!")[:200]) from None
    finally:
        cursor.unregister("batch")


def _within_calendar(results: pa.Table) -> pa.Table:
    """DuckDB's years go further than Flink's, Python's and most targets'."""
    for values in results.columns:
        if pa.types.is_date(values.type) or pa.types.is_timestamp(values.type):
            first, last = (
                (date.min, date.max) if pa.types.is_date(values.type) else (datetime.min, datetime.max)
            )
            if pc.any(pc.or_(pc.less(values, first), pc.greater(values, last))).as_py():
                raise _FailedError("the result is outside the years 1 to 9999")
    return results


def _fault(sql: str, rows: pa.Table) -> str:
    try:
        _query(sql, rows)
    except _FailedError as error:
        return str(error)
    return ""


def _for_duckdb(slot: Slot, values: pa.ChunkedArray) -> Any:
    data_type = slot.column.type
    if is_wide(data_type):  # Arrow's own text would have exponents.
        return pa.array([None if v is None else f"{v:f}" for v in values.to_pylist()], pa.large_string())
    if data_type.kind is Kind.INSTANT:
        return values.cast(pa.timestamp("us"))
    return values.cast(pa.int64()) if data_type.kind is Kind.DURATION else values
