"""Python functions that translated SQL calls row by row, where DuckDB has nothing that acts as Java does.

They are slow, so a translation keeps common values in plain SQL and sends only the rest here.
They report a value that cannot be computed with a ValueError.
"""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any, TypeVar

import pyarrow as pa

from sync_project.model.errors import TableError

T = TypeVar("T")
_TYPES = {
    "s": ("VARCHAR", pa.large_string()),
    "i": ("BIGINT", pa.int64()),
    "d": ("DOUBLE", pa.float64()),
    "b": ("BOOLEAN", pa.bool_()),
    "x": ("BLOB", pa.large_binary()),
    "l": ("VARCHAR[]", pa.list_(pa.large_string())),
}


@dataclass(frozen=True)
class RowFunction:
    """Calling it gives the SQL that calls `function`. A NULL argument gives NULL."""

    function: Callable[..., object]
    letters: str
    result: str

    @property
    def name(self) -> str:
        return f"{self.function.__module__.rpartition('.')[2]}_{self.function.__name__}"

    def __call__(self, *arguments: object) -> str:
        pairs = zip(arguments, self.letters, strict=True)
        return f"{self.name}({', '.join(f'CAST({sql} AS {_TYPES[letter][0]})' for sql, letter in pairs)})"

    def register(self, database: Any) -> None:
        function, (spelled, result) = self.function, _TYPES[self.result]

        def over(*columns: pa.ChunkedArray) -> pa.Array:
            rows = zip(*(column.to_pylist() for column in columns), strict=True)
            return pa.array([None if None in row else function(*row) for row in rows], result)

        # DuckDB counts the parameters, and takes *columns for one.
        named = [Parameter(f"c{n}", Parameter.POSITIONAL_ONLY) for n in range(len(self.letters))]
        vars(over)["__signature__"] = Signature(named)
        parameters = [_TYPES[letter][0] for letter in self.letters]
        database.create_function(self.name, over, parameters, spelled, type="arrow", null_handling="special")


ROW_FUNCTIONS: list[RowFunction] = []


def by_row(function: Callable[..., object], letters: str, result: str) -> RowFunction:
    """Call it at import. Each letter names the type of a parameter, or of the result."""
    ROW_FUNCTIONS.append(RowFunction(function, letters, result))
    return ROW_FUNCTIONS[-1]


def checked(read: Callable[[str], T], literal: str) -> T:
    """Reads a literal pattern, path or zone, so that a bad one is refused before any row."""
    try:
        return read(literal)
    except ValueError as error:
        raise TableError(f"This expression cannot be computed: {error}.", "Correct it.") from None
