"""Rows as the parameters of statements, in the forms that Hologres runs as a Fixed Plan."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.common.spelling import joined
from sync_project.connectors.postgres.encoding import printed
from sync_project.connectors.postgres.names import column_sql
from sync_project.model.destination import Destination

_MOST_ROWS, _MOST_BYTES = 10_000, 8 << 20
_MOST_CONDITION_BYTES = 90_000


def as_text(rows: pa.Table, into: Destination) -> pa.Table:
    names = rows.column_names
    return pa.Table.from_arrays(
        [printed(v, into.layout.column(n).type) for n, v in zip(names, rows.columns, strict=True)], names
    )


def slices(rows: pa.Table, most: int = _MOST_ROWS) -> Iterator[pa.Table]:
    """Splits rows into parts that each fit one statement."""
    size = max(1, min(most, rows.num_rows * _MOST_BYTES // max(rows.nbytes, 1)))
    return (rows.slice(start, size) for start in range(0, rows.num_rows, size))


def array_text(texts: pa.ChunkedArray) -> str:
    escaped = pc.replace_substring(pc.replace_substring(texts.combine_chunks(), "\\", "\\\\"), '"', '\\"')
    items = pa.LargeListArray.from_arrays([0, len(texts)], joined('"', escaped, '"').fill_null("NULL"))
    return f"{{{pc.binary_join(items, pa.scalar(',', pa.large_string()))[0].as_py()}}}"


def key_lists(keys: pa.Table, types: Sequence[str]) -> Iterator[tuple[str, list[object]]]:
    """Conditions, with their parameters, that together pick the rows of `t` that have these keys."""
    columns = [(f"t.{column_sql(name)}", spelt) for name, spelt in zip(keys.column_names, types, strict=True)]
    if sum(len(pc.unique(values)) > 1 for values in keys.columns) <= 1:  # Lists are crossed with each other.
        tests = " AND ".join(f"{name} = ANY(${n}::{spelt}[])" for n, (name, spelt) in enumerate(columns, 1))
        for part in slices(keys):
            yield tests, [array_text(pa.chunked_array([pc.unique(values)])) for values in part.columns]
        return

    def is_key(row: int) -> str:
        numbered = enumerate(columns, row * len(columns) + 1)
        return f"({' AND '.join(f'{name} = ${n}::{spelt}' for n, (name, spelt) in numbered)})"

    for part in slices(keys, _MOST_CONDITION_BYTES // len(f"{is_key(_MOST_ROWS)} OR ".encode())):
        values = [value for row in part.to_pylist() for value in row.values()]
        yield " OR ".join(map(is_key, range(part.num_rows))), values
