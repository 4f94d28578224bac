"""Arrays and maps, which exist only inside an expression. A map is a pair of lists, with the last entry first."""

from collections.abc import Sequence

from sync_project.model.errors import TableError
from sync_project.model.types import DataType
from sync_project.query.common_types import merged, unified
from sync_project.query.functions.arguments import argument, texts_of
from sync_project.query.java import regexes
from sync_project.query.row_functions import by_row
from sync_project.query.values import BOOLEAN, INT, TEXT, TEXTS, Call, Function, Value, typed

_pairs = by_row(regexes.pairs, "sss", "l")


def _listed(values: Sequence[Value]) -> str:
    return f"[{', '.join(map(str, values))}]"


def _array(call: Call) -> Value:
    values = merged(call.arguments, call.zone)
    return Value(_listed(values), values[0].type, collection="ARRAY")


def _map(call: Call) -> Value:
    if len(call) % 2:
        raise TableError("MAP needs a value for each key.", "Write MAP[key, value, ...].")
    keys, values = merged(call.arguments[-2::-2], call.zone), merged(call.arguments[::-2], call.zone)
    sql = f"struct_pack(k := {_listed(keys)}, v := {_listed(values)})"
    return Value(sql, values[0].type, collection="MAP", keys=keys[0].type)


def _text_to_map(call: Call) -> Value:
    if len(call) == 2:
        raise TableError("STR_TO_MAP takes both separators, or neither.")
    items = _pairs(*[*texts_of(call), "','", "'='"][:3])
    sql = f"list_transform([{items}], lambda items: struct_pack(k := items[1:-1:2], v := items[2:-1:2]))[1]"
    return Value(sql, TEXT, collection="MAP", keys=TEXT)


def _split(call: Call) -> Value:
    text, separator = texts_of(call)
    sql = f"CASE WHEN {separator} IS NOT NULL THEN if({text} = '', [], string_split({text}, {separator})) END"
    return Value(sql, TEXT, collection="ARRAY")


def _first(call: Call, *kinds: str) -> Value:
    if call[0].collection not in kinds or any(value.collection for value in call.arguments[1:]):
        raise TableError(f"{call.node.name} takes one {' or '.join(kinds)}, as its first argument.")
    return call[0]


def _position(items: str, of: DataType, sought: Value, zone: str) -> str:
    member, sought = unified([Value("member", of), sought], zone)
    return f"list_position(list_transform({items}, lambda member: {member}), {sought})"


def _item(call: Call) -> Value:
    whole = _first(call, "ARRAY", "MAP")
    if whole.keys:
        index = _position(f"({whole}).k", whole.keys, call[1], call.zone)
        return Value(f"CASE WHEN {call[1]} IS NOT NULL THEN ({whole}).v[{index}] END", whole.type)
    index = argument("i", call[1], call.zone).sql
    return Value(f"CASE WHEN {index} > 0 THEN ({whole})[{index}] END", whole.type)


def _cardinality(call: Call) -> Value:
    whole = _first(call, "ARRAY", "MAP")
    distinct = f"list_unique(({whole}).k) + CAST(list_position(({whole}).k, NULL) IS NOT NULL AS INT)"
    return typed(distinct if whole.keys else f"len({whole})", INT)


def _search(call: Call) -> Value:
    array = _first(call, "ARRAY")
    position = f"coalesce({_position(array.sql, array.type, call[1], call.zone)}, 0)"
    if call.node.name == "ARRAY_CONTAINS":
        return Value(f"CASE WHEN {array} IS NOT NULL THEN {position} > 0 END", BOOLEAN)
    return typed(f"CASE WHEN {array} IS NOT NULL AND {call[1]} IS NOT NULL THEN {position} END", INT)


def _join(call: Call) -> Value:
    array, (_, separator, *for_null) = _first(call, "ARRAY"), texts_of(call)
    if array.kind not in TEXTS:
        raise TableError(f"ARRAY_JOIN takes an array of text, not of {array.type}.")
    members = (
        f"list_transform({array}, lambda member: coalesce(member, {for_null[0] if for_null else 'NULL'}))"
    )
    members = f"list_filter({members}, lambda member: member IS NOT NULL)"
    joined = f"list_reduce({members}, lambda a, b: a || {separator} || b, '')"
    known = " AND ".join(f"{each} IS NOT NULL" for each in (separator, *for_null))
    return Value(f"CASE WHEN {known} THEN substr({joined}, length({separator}) + 1) END", TEXT)


def _of_array(sql: str) -> Function:
    return Function(
        lambda call: Value(sql.format(_first(call, "ARRAY")), call[0].type), 1, 1, takes_collections=True
    )


COLLECTION_FUNCTIONS = {
    "ARRAY": Function(_array, 1, None),
    "MAP": Function(_map, 2, None),
    "SPLIT": Function(_split, 2, 2),
    "STR_TO_MAP": Function(_text_to_map, 1, 3),
    "ITEM": Function(_item, 2, 2, takes_collections=True),
    "CARDINALITY": Function(_cardinality, 1, 1, takes_collections=True),
    **dict.fromkeys(("ARRAY_CONTAINS", "ARRAY_POSITION"), Function(_search, 2, 2, takes_collections=True)),
    "ARRAY_JOIN": Function(_join, 2, 3, takes_collections=True),
    "ARRAY_MIN": _of_array("list_min({0})"),
    "ARRAY_MAX": _of_array("list_max({0})"),
    "ELEMENT": _of_array("if(len({0}) > 1, error('the array of ELEMENT has several members'), ({0})[1])"),
}
