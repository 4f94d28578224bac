"""Functions that make a map, or take one apart. A map is a list `k` of distinct keys, and a list `v` of values."""

from collections.abc import Sequence

from sync_project.model.errors import TableError
from sync_project.model.types import DataType
from sync_project.query.common_types import merged
from sync_project.query.functions.arguments import UNORDERED, first_collection, listed, texts_of
from sync_project.query.functions.arrays import alike
from sync_project.query.java import regexes
from sync_project.query.row_functions import by_row
from sync_project.query.values import TEXT, Call, Function, Value

_pairs = by_row(regexes.pairs, "sss", "l")
_FIRST_OF_EACH_KEY = (
    "list_filter(entries.{}, lambda member, place: list_position(entries.k, entries.k[place]) = place)"
)


def _map_of(keys: str, key_type: DataType, values: str, value_type: DataType) -> Value:
    """Of equal keys, the first counts."""
    distinct = f"struct_pack(k := {_FIRST_OF_EACH_KEY.format('k')}, v := {_FIRST_OF_EACH_KEY.format('v')})"
    sql = f"list_transform([struct_pack(k := {keys}, v := {values})], lambda entries: {distinct})[1]"
    return Value(sql, value_type, collection="MAP", keys=key_type)


def _literal(call: Call) -> Value:
    if len(call) % 2:
        raise TableError("MAP needs a value for each key.", "Write MAP[key, value, ...].")
    keys, values = merged(call.arguments[-2::-2], call.zone), merged(call.arguments[::-2], call.zone)
    return _map_of(listed(keys), keys[0].type, listed(values), values[0].type)


def _from_text(call: Call) -> Value:
    if len(call) == 2:
        raise TableError("STR_TO_MAP takes both separators, or neither.")
    items = _pairs(*[*texts_of(call), "','", "'='"][:3])
    sql = f"list_transform([{items}], lambda items: struct_pack(k := items[1:-1:2], v := items[2:-1:2]))[1]"
    return Value(sql, TEXT, collection="MAP", keys=TEXT)


def _from_arrays(call: Call) -> Value:
    """Flink would keep both entries of a key that comes twice."""
    keys, values = first_collection(call, "ARRAY", count=2), call[1]
    found = _map_of(
        f"if({values} IS NULL, NULL, {keys})", keys.type, f"if({keys} IS NULL, NULL, {values})", values.type
    )
    is_faulty = f"len({keys}) <> len({values}) OR len(({found}).k) <> len({keys})"
    refusal = "error('MAP_FROM_ARRAYS needs distinct keys, and as many values')"
    return Value(f"if({is_faulty}, {refusal}, {found})", values.type, collection="MAP", keys=keys.type)


def _keys(of: Value) -> Value:
    assert of.keys is not None
    return Value(f"({of}).k", of.keys, collection=UNORDERED)


def _values(of: Value) -> Value:
    return Value(f"({of}).v", of.type, collection=UNORDERED)


def _union(call: Call) -> Value:
    first_collection(call, "MAP", count=len(call))
    known = " AND ".join(f"{_keys(each)} IS NOT NULL" for each in call.arguments)

    def joined(arrays: Sequence[Value]) -> tuple[str, DataType]:
        arrays = alike(arrays[::-1], call.zone)
        return f"CASE WHEN {known} THEN flatten({listed(arrays)}) END", arrays[0].type

    return _map_of(*joined([*map(_keys, call.arguments)]), *joined([*map(_values, call.arguments)]))


MAP_FUNCTIONS = {
    "MAP": Function(_literal, 2, None),
    "STR_TO_MAP": Function(_from_text, 1, 3),
    "MAP_FROM_ARRAYS": Function(_from_arrays, 2, 2, takes_collections=True),
    "MAP_UNION": Function(_union, 1, None, takes_collections=True),
    "MAP_KEYS": Function(lambda call: _keys(first_collection(call, "MAP")), 1, 1, takes_collections=True),
    "MAP_VALUES": Function(lambda call: _values(first_collection(call, "MAP")), 1, 1, takes_collections=True),
}
