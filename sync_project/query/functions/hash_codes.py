"""HASH_CODE, which is the `hashCode` of the Java object that Flink holds a value in."""

from sync_project.model.errors import TableError
from sync_project.model.types import Kind
from sync_project.query.java import decimals, floats, strings
from sync_project.query.row_functions import by_row
from sync_project.query.values import INT, INTEGERS, TEXTS, Call, Value, typed

_float_bits = by_row(floats.bits_of, "db", "i")


def _folded(long: str) -> str:
    return f"(xor({long}, {long} >> 32) & {2**32 - 1})"


_CODES = {
    **dict.fromkeys(INTEGERS, "{0}"),
    **dict.fromkeys(TEXTS, by_row(strings.hash_code, "s", "i")("{0}")),
    Kind.BIGINT: _folded("{0}"),
    Kind.BOOLEAN: "1237 - 6 * CAST({0} AS INT)",
    Kind.FLOAT: _float_bits("{0}", "false"),
    Kind.DOUBLE: _folded(_float_bits("{0}", "true")),
    Kind.DECIMAL: by_row(decimals.hash_code, "s", "i")("{0}"),
    Kind.DATE: "{0} - DATE '1970-01-01'",
    Kind.DURATION: "{0} // 1000",
    Kind.DATETIME: "31 * "
    + _folded("epoch_ms(date_trunc('millisecond', {0}))")
    + " + microsecond({0}) % 1000 * 1000",
}


def hash_code(call: Call) -> Value:
    if call[0].kind not in _CODES:
        raise TableError(f"HASH_CODE does not take {call[0].type}.", "Convert it with CAST.")
    code = _CODES[call[0].kind].format(call[0].text or call[0])
    return typed(f"xor(CAST({code} AS BIGINT) & {2**32 - 1}, {2**31}) - {2**31}", INT)
