"""Functions that make an array from others."""

from collections.abc import Sequence
from dataclasses import replace

from sync_project.query.casts import condition
from sync_project.query.common_types import unified
from sync_project.query.functions.arguments import ANY_ARRAY, argument, first_collection
from sync_project.query.values import Call, Function, Value

_DISTINCT = "list_filter({0}, lambda member, place: list_position({0}, member) = place)"
# For a start or an end, 0 is the first member, and negative numbers count from the last.
_SLICE = (
    "list_slice({0}, greatest(if({1} < 0, {1} + len({0}) + 1, {1}), 1),"
    " greatest(if({2} < 0, {2} + len({0}) + 1, {2}), if({2} = 0, 1, 0)))"
)


def alike(arrays: Sequence[Value], zone: str) -> list[Value]:
    """The arrays, with members of one type."""
    members = unified([replace(array, sql="member", collection="") for array in arrays], zone)
    return [
        Value(f"list_transform({array}, lambda member: {member})", member.type, collection="ARRAY")
        for array, member in zip(arrays, members, strict=True)
    ]


def _unless_null(result: Value, sql: str, *given: object) -> Value:
    known = " AND ".join(f"{each} IS NOT NULL" for each in given)
    return replace(result, sql=f"CASE WHEN {known} THEN {sql} END")


def _of_arrays(sql: str, most: int | None) -> Function:
    """In `sql`, {all} stands for all the arrays joined."""

    def translate(call: Call) -> Value:
        first_collection(call, "ARRAY", count=len(call))
        arrays = alike(call.arguments, call.zone)
        joined = f"flatten([{', '.join(map(str, arrays))}])"
        return _unless_null(arrays[0], sql.format(*arrays, all=joined), *call.arguments)

    return Function(translate, most or 1, most, takes_collections=True)


def _with_member(sql: str) -> Function:
    """In `sql`, {1} is an array of just the member."""

    def translate(call: Call) -> Value:
        first_collection(call, "ARRAY")
        single = replace(call[1], sql=f"[{call[1]}]", literal=None, text="")
        array, single = alike([call[0], single], call.zone)
        return _unless_null(array, sql.format(array, single), call[0])

    return Function(translate, 2, 2, takes_collections=True)


def _slice(call: Call) -> Value:
    first_collection(call, "ARRAY")
    start, end = [*(argument("i", each, call.zone) for each in call.arguments[1:]), "-1"][:2]
    return _unless_null(call[0], _SLICE.format(call[0], start, end), start, end)


def _sort(call: Call) -> Value:
    """NULL counts as the least, unless a third argument says whether it comes first."""
    first_collection(call, *ANY_ARRAY)
    flags = [condition(each).sql for each in call.arguments[1:]] or ["true"]
    up, nulls_first = flags[0], flags[-1]
    ways = (
        f"WHEN {up} = {is_up} AND {nulls_first} = {is_first} THEN list_sort({call[0]}, '{order}', 'NULLS {place}')"
        for is_up, order in ((True, "ASC"), (False, "DESC"))
        for is_first, place in ((True, "FIRST"), (False, "LAST"))
    )
    return replace(call[0], sql=f"CASE {' '.join(ways)} END", collection="ARRAY")


def _distinct_if(test: str) -> str:
    return f"list_filter({_DISTINCT}, lambda member: list_position({{1}}, member) {test})"


ARRAY_FUNCTIONS = {
    "ARRAY_APPEND": _with_member("list_concat({0}, {1})"),
    "ARRAY_PREPEND": _with_member("list_concat({1}, {0})"),
    "ARRAY_REMOVE": _with_member("list_filter({0}, lambda member: member IS DISTINCT FROM ({1})[1])"),
    "ARRAY_CONCAT": _of_arrays("{all}", None),
    "ARRAY_REVERSE": _of_arrays("list_reverse({0})", 1),
    "ARRAY_DISTINCT": _of_arrays(_DISTINCT, 1),
    "ARRAY_UNION": _of_arrays(_DISTINCT.replace("{0}", "{all}"), 2),
    "ARRAY_EXCEPT": _of_arrays(_distinct_if("IS NULL"), 2),
    "ARRAY_INTERSECT": _of_arrays(_distinct_if("IS NOT NULL"), 2),
    "ARRAY_SLICE": Function(_slice, 2, 3, takes_collections=True),
    "ARRAY_SORT": Function(_sort, 1, 3, takes_collections=True),
}
