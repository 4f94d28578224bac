"""A range of keys as a condition in SQL."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from sync_project.model.destination import KeyRange

Terms = Sequence[tuple[str, str]]  # each column of a key, and its value in a bound


def range_sql(within: KeyRange, terms: Callable[[pa.Table], Terms]) -> str:
    """It is spelt out column by column, since not every server has or indexes `(a, b) > (1, 2)`."""
    bounds = (within.lower, ">"), (within.upper, "<=")
    return " AND ".join(_beyond(terms(bound), sign) for bound, sign in bounds if bound is not None) or "1 = 1"


def _beyond(terms: Terms, sign: str) -> str:
    (column, value), *rest = terms
    if not rest:
        return f"{column} {sign} {value}"
    return f"{column} {sign[0]}= {value} AND ({column} {sign[0]} {value} OR {_beyond(rest, sign)})"
