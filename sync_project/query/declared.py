"""Conversions between a server's types and those that a connector table declares."""

from dataclasses import replace

from sync_project.model.errors import TableError
from sync_project.model.schema import Column
from sync_project.model.types import DataType, Kind
from sync_project.query.casts import cast
from sync_project.query.fitting import goes_into, output_into
from sync_project.query.scope import Expression
from sync_project.query.spellings import plain_moment
from sync_project.query.syntax import Assignment, Node
from sync_project.query.values import (
    BINARIES,
    FLOATS,
    INTEGERS,
    MOMENTS,
    MOST_DIGITS,
    NUMBERS,
    TEXTS,
    Value,
    is_wide,
    quoted,
    typed,
)

_EXACT = INTEGERS | {Kind.DECIMAL}
_TIMES = {Kind.DATETIME, Kind.INSTANT, Kind.DURATION}
_MYSQL_DIGITS = 65
_OWN_TYPE = "with the server's type"
_STAND_INS = {Kind.BITS: "as a number", Kind.GEOMETRY: "as BYTES"}  # Flink has no such types.


def as_declared(column: Expression, node: Node, zone: str) -> Expression:
    """Reads a column as Flink's connectors do, which neither cut text nor round times.

    Where they would wrap a number around or give NULL, this fails.
    """
    have, wanted, value = column.type, node.type, column.value
    assert wanted is not None
    kinds = {have.kind, wanted.kind}
    if kinds <= TEXTS:
        return (
            replace(column, value=replace(value, type=DataType(Kind.TEXT))) if not wanted.length else column
        )
    if have == wanted or kinds <= BINARIES or (is_wide(wanted) and wanted.holds(have)):
        return column
    if wanted.holds(have) and have.kind is not Kind.BOOLEAN:
        return replace(column, value=cast(value, wanted, zone))
    if len(kinds) == 1 and kinds <= _TIMES:
        return column
    if kinds <= _EXACT and have.scale <= wanted.scale and not is_wide(wanted):
        return replace(column, value=_narrowed(value, wanted), slot=None, narrows=column.slot)
    if wanted.kind is Kind.BOOLEAN and have.kind in INTEGERS | {Kind.BITS}:
        fault = quoted(f"{node.arguments[0].words[-1]} is declared BOOLEAN, and holds neither 0 nor 1")
        flag = f"CASE WHEN {value} NOT IN (0, 1) THEN error({fault}) ELSE {value} = 1 END"
        return replace(column, value=Value(flag, wanted), slot=None)
    if have.kind is Kind.BITS and wanted.kind in _EXACT and not is_wide(wanted):
        return replace(column, value=_narrowed(value, wanted), slot=None)
    # Flink's connectors disagree on the order of several bytes.
    if have.kind is Kind.BITS and wanted.kind is Kind.BINARY and have.length <= 8:
        return replace(column, value=Value(f"unhex(lpad(hex({value}), 2, '0'))", wanted), slot=None)
    loses_fraction = wanted.kind in INTEGERS and (have.kind in FLOATS or have.scale > 0)
    as_number = wanted.kind in NUMBERS and have.kind in NUMBERS | TEXTS and not loses_fraction
    as_text = wanted.kind in TEXTS and have.kind in NUMBERS
    if is_wide(wanted) or not (
        as_number or as_text or (have.kind, wanted.kind) == (Kind.INSTANT, Kind.DATETIME)
    ):
        raise TableError(
            f"The column {node.arguments[0].words[-1]} is {have} on the server, and cannot be read as {wanted}.",
            f"Declare it {_STAND_INS.get(have.kind, _OWN_TYPE)}, and convert it in the query.",
            node.place,
        )
    wanted = DataType(Kind.TEXT) if as_text else wanted
    wanted = replace(wanted, scale=max(have.scale, wanted.scale)) if wanted.kind in _TIMES else wanted
    return replace(column, value=cast(value, wanted, zone), slot=None)


def assigned(expression: Expression, to: Assignment, zone: str) -> Expression:
    """Gives a result the type that its sink declares. As in Flink, no length is enforced."""
    have, wanted, value = expression.type, to.type, expression.value
    kinds = {have.kind, wanted.kind}
    output_into(expression, Column(to.name, wanted), zone)  # This refuses types that do not go together.
    if not (wanted.holds(have) or kinds <= TEXTS or kinds <= BINARIES or is_wide(wanted)):
        whole = kinds <= _EXACT and not have.scale
        value = _narrowed(value, wanted) if whole else cast(value, wanted, zone)
        expression = replace(expression, value=value, slot=None)
    if to.not_null:
        fault = quoted(f"{to.name} is declared NOT NULL, and the query gives it NULL")
        checked = f"CASE WHEN {value} IS NULL THEN error({fault}) ELSE {value} END"
        expression = replace(
            expression, value=Value(checked, wanted if value.null else value.type), slot=None
        )
    return expression


def as_stored(expression: Expression, declared: DataType, stored: DataType, zone: str) -> Expression:
    """Converts to or from text as a sink's server would. What depends on the driver is left to be refused."""
    value = expression.value
    if goes_into(value, stored) or is_wide(declared):
        return expression
    if is_wide(stored):
        if declared.kind not in TEXTS or stored.length > _MYSQL_DIGITS:
            return expression
        value = _as_wide(value, stored)
    elif stored.kind in TEXTS - {Kind.JSON} and declared.kind in _EXACT | {Kind.DATE}:
        value = cast(cast(value, declared, zone), DataType(Kind.TEXT), zone)
    elif declared.kind in TEXTS and stored.kind in INTEGERS:  # A server rounds where CAST would truncate.
        value = cast(value, DataType(Kind.DECIMAL, MOST_DIGITS), zone)
    elif declared.kind in TEXTS and stored.kind in FLOATS | {Kind.DECIMAL}:
        value = cast(value, stored, zone)
    elif declared.kind in TEXTS and stored.kind in MOMENTS:
        value = plain_moment(value)
    else:
        return expression
    return replace(expression, value=value, slot=None)


def _as_wide(text: Value, wanted: DataType) -> Value:
    """Flink declares a DECIMAL of over 38 digits as STRING. A query carries it as text too, and cannot round it."""
    whole, fraction = wanted.length - wanted.scale, wanted.scale
    digits = quoted(rf"-?0*[0-9]{{0,{whole}}}(\.[0-9]{{0,{fraction}}}0*)?")
    fits = f"regexp_full_match({text}, {digits}) AND regexp_matches({text}, '[0-9]')"
    fault = quoted(f"a text is not a number that {wanted} holds exactly")
    trimmed = rf"regexp_replace({text}, '(\.[0-9]{{{fraction}}})0+$', '\1')"
    return Value(f"CASE WHEN NOT ({fits}) THEN error({fault}) ELSE {trimmed} END", wanted)


def _narrowed(value: Value, wanted: DataType) -> Value:
    return typed(value.text or value.sql, wanted)
