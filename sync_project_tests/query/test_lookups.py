from decimal import Decimal

import pytest

from sync_project.interfaces.query import Lineage
from sync_project.model.errors import TableError
from sync_project.model.schema import TableSchema
from sync_project.query import Dimension
from sync_project_tests.query.running import bind, columns, results, table

ORDERS = columns(id="int", person="bigint")
ROWS = table(ORDERS, [(1, 2), (2, None), (3, 1), (4, 2**40), (5, 2), (6, 9)])
PEOPLE = columns(id="int", name="text", town="varchar 5", worth="decimal 65 30")
HUGE = Decimal("9" * 35)
KNOWN = [(1, "ash", "x", HUGE), (2, "elm", "y", None), (3, "oak", "y", None)]
JOIN = "JOIN people FOR SYSTEM_TIME AS OF e.proctime AS w ON"


def dimension(calls, of=PEOPLE, rows=KNOWN, **cache):
    def lookup(keys, wanted):
        whole = table(of, rows)
        assert keys.schema == whole.select(keys.column_names).schema
        calls.append(sorted(tuple(key.values()) for key in keys.to_pylist()))
        return whole.join(keys, keys.column_names, join_type="left semi").select(wanted)

    return Dimension(("c", "d", "people"), lambda: TableSchema(tuple(of)), lookup, **cache)


@pytest.mark.parametrize("cache_rows", [0, 10])
@pytest.mark.parametrize(
    ("rest", "wanted", "keys"),
    [
        (f"{JOIN} e.person = w.id", {1: "elm", 3: "ash", 5: "elm"}, [(1,), (2,), (9,)]),
        (f"LEFT {JOIN} w.id = person WHERE e.id < 5", {1: "elm", 2: None, 3: "ash", 4: None}, [(1,), (2,)]),
        (f"LEFT {JOIN} w.id = person AND name > 'b' WHERE e.id IN (1, 3)", {1: "elm", 3: None}, [(1,), (2,)]),
        (f"LEFT {JOIN} w.id = person WHERE name IS NULL", {2: None, 4: None, 6: None}, [(1,), (2,), (9,)]),
        (f"{JOIN} w.id = e.id / 2.0 AND town = 'y'", {4: "elm", 6: "oak"}, [(1, "y"), (2, "y"), (3, "y")]),
        (f"{JOIN} town = 'y' AND w.id > e.id AND e.id > 1", {2: "oak"}, [("y",)]),
        (f"LEFT {JOIN} w.id = person WHERE e.id = 2", {2: None}, None),
        (f"{JOIN} w.id = person WHERE e.id = 0", {}, None),
    ],
)
def test_a_batch_is_joined_with_one_lookup_of_its_distinct_keys(rest, wanted, keys, cache_rows):
    calls = []
    bound = bind(
        f"SELECT e.id, name FROM t e {rest}", ORDERS, None, [dimension(calls, cache_rows=cache_rows)]
    )
    assert results(bound, ROWS) == list(wanted.items())
    assert calls == ([keys] if keys else [])
    assert bound.evaluate(ROWS)[1].to_pylist() == [number - 1 for number in wanted]


def test_a_later_lookup_may_use_an_earlier_one():
    towns = dimension([], columns(code="text", size="int"), [("x", 10)])
    text = (
        f"SELECT e.id, worth, size + e.id AS sum FROM t e {JOIN} person = w.id"
        " JOIN towns FOR SYSTEM_TIME AS OF PROCTIME() ON code = w.town"
    )
    bound = bind(text, ORDERS, None, [dimension([]), towns])
    assert results(bound, ROWS) == [(3, HUGE, 13)]
    assert (bound.passed, bound.volatile, bound.repeatable) == ({"id": "id"}, {"worth", "sum"}, False)
    assert bound.lineage["sum"] == {Lineage((), "id"), Lineage(towns.label, "size")}
    assert bound.inputs == {"id", "person"}


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("town = 'y'", "more than one match for the row with id = 1"),
        ("w.id > person", "has no key"),
        ("w.name = person", "CAST"),
        ("w.id = CAST(person AS STRING)", "CAST"),
        ("id = person", "ambiguous"),
    ],
)
def test_a_join_that_finds_no_single_row_is_an_error(condition, message):
    with pytest.raises(TableError, match=message):
        bind(f"SELECT name FROM t e {JOIN} {condition}", ORDERS, None, [dimension([])]).evaluate(ROWS)


def test_the_cache_forgets_the_least_used_and_the_stale(monkeypatch):
    calls, now = [], [0]
    monkeypatch.setattr("sync_project.query.lookups.monotonic", lambda: now[0])
    people = dimension(calls, cache_rows=2, cache_seconds=5)
    bound = bind(f"SELECT name FROM t e {JOIN} person = w.id", ORDERS, None, [people])
    for now[0], person in [(0, 1), (0, 9), (0, 9), (0, 1), (0, 2), (4, 1), (4, 9), (5, 1)]:
        assert results(bound, table(ORDERS, [(0, person)])) == {1: [("ash",)], 2: [("elm",)], 9: []}[person]
    assert calls == [[(1,)], [(9,)], [(2,)], [(9,)], [(1,)]]
