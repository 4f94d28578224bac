"""Makes arrays, and reads values from arrays and maps. Both exist only inside an expression."""

from sync_project.model.errors import TableError
from sync_project.model.types import DataType
from sync_project.query.common_types import merged, unified
from sync_project.query.functions.arguments import ANY_ARRAY, argument, first_collection, listed, texts_of
from sync_project.query.values import BOOLEAN, INT, TEXT, TEXTS, Call, Function, Value, typed


def _array(call: Call) -> Value:
    values = merged(call.arguments, call.zone)
    return Value(listed(values), values[0].type, collection="ARRAY")


def _split(call: Call) -> Value:
    text, separator = texts_of(call)
    sql = f"CASE WHEN {separator} IS NOT NULL THEN if({text} = '', [], string_split({text}, {separator})) END"
    return Value(sql, TEXT, collection="ARRAY")


def _position(items: str, of: DataType, sought: Value, zone: str) -> str:
    member, sought = unified([Value("member", of), sought], zone)
    return f"list_position(list_transform({items}, lambda member: {member}), {sought})"


def _item(call: Call) -> Value:
    whole = first_collection(call, "ARRAY", "MAP")
    if whole.keys:
        index = _position(f"({whole}).k", whole.keys, call[1], call.zone)
        return Value(f"CASE WHEN {call[1]} IS NOT NULL THEN ({whole}).v[{index}] END", whole.type)
    index = argument("i", call[1], call.zone).sql
    return Value(f"CASE WHEN {index} > 0 THEN ({whole})[{index}] END", whole.type)


def _cardinality(call: Call) -> Value:
    whole = first_collection(call, *ANY_ARRAY, "MAP")
    return typed(f"len(({whole}).k)" if whole.keys else f"len({whole})", INT)


def _search(call: Call) -> Value:
    only_tests = call.node.name == "ARRAY_CONTAINS"
    array = first_collection(call, *ANY_ARRAY if only_tests else ["ARRAY"])
    position = f"coalesce({_position(array.sql, array.type, call[1], call.zone)}, 0)"
    if only_tests:
        return Value(f"CASE WHEN {array} IS NOT NULL THEN {position} > 0 END", BOOLEAN)
    return typed(f"CASE WHEN {array} IS NOT NULL AND {call[1]} IS NOT NULL THEN {position} END", INT)


def _join(call: Call) -> Value:
    array, (_, separator, *for_null) = first_collection(call, "ARRAY"), texts_of(call)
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
        lambda call: Value(sql.format(first_collection(call, *ANY_ARRAY)), call[0].type),
        1,
        1,
        takes_collections=True,
    )


COLLECTION_FUNCTIONS = {
    "ARRAY": Function(_array, 1, None),
    "SPLIT": Function(_split, 2, 2),
    "ITEM": Function(_item, 2, 2, takes_collections=True),
    "CARDINALITY": Function(_cardinality, 1, 1, takes_collections=True),
    **dict.fromkeys(("ARRAY_CONTAINS", "ARRAY_POSITION"), Function(_search, 2, 2, takes_collections=True)),
    "ARRAY_JOIN": Function(_join, 2, 3, takes_collections=True),
    "ARRAY_MIN": _of_array("list_min({0})"),
    "ARRAY_MAX": _of_array("list_max({0})"),
    "ELEMENT": _of_array("if(len({0}) > 1, error('the array of ELEMENT has several members'), ({0})[1])"),
}
