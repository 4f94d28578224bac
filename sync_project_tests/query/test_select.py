import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from sync_project.model.errors import Place, SyncError, TableError
from sync_project.model.schema import ComputedColumn
from sync_project.query import ComputedQuery, Dimension, SelectQuery, parse_select, values_rows
from sync_project_tests.query.running import PLACE, bind, columns, results, table

LOOKUP = "JOIN d FOR SYSTEM_TIME AS OF"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT a,\n  SUM(b) FROM t", "4:3: The function SUM"),
        ("SELECT COUNT(*) FROM t", "3:12: The function COUNT"),
        ("SELECT a FROM t GROUP BY a", "3:21: GROUP BY is not"),
        ("SELECT DISTINCT a FROM t", "3:12: DISTINCT is not"),
        ("SELECT a FROM t WHERE a > 1 order  by a", "ORDER BY is not"),
        ("SELECT a FROM t LIMIT 1", "LIMIT is not"),
        ("SELECT a FROM t UNION ALL SELECT a FROM u", "UNION is not"),
        ("SELECT a FROM (SELECT a FROM t)", "3:20: A subquery"),
        ("SELECT a FROM t WHERE a IN (SELECT 1)", "A subquery"),
        ("SELECT ABS(a) OVER (ORDER BY a) FROM t", "A window"),
        ("SELECT a FROM TABLE(TUMBLE(TABLE t))", "table function or window"),
        ("SELECT a FROM t JOIN u ON t.a = u.a", "3:26: A regular JOIN"),
        ("SELECT a FROM t, u", "A regular JOIN"),
        (f"SELECT a FROM t RIGHT {LOOKUP} t.proctime ON a = b", "RIGHT JOIN"),
        (f"SELECT a FROM t {LOOKUP} t.created ON a = b", "event time"),
        (f"SELECT a FROM d {LOOKUP} d.proctime ON a = b", "Two tables"),
        ("SELECT a ILIKE 'x' FROM t", "ILIKE"),
        ("SELECT a & 1 FROM t", "BITWISE AND"),
        ("SELECT UPPER(a, b) FROM t", "takes 1 argument"),
        ("SELECT CAST(a AS SIGNED) FROM t", "type SIGNED"),
        ("SELECT CAST(a AS DECIMAL(39)) FROM t", "size"),
        ("SELECT a + FROM t", "3:16: Expected a value"),
        ("SELECT a IN () FROM t", "Expected"),
        ("SELECT 'a FROM t", "not closed"),
        ("SELECT 0x1F FROM t", "0x1F is not a number"),
        ("SELECT 1_000 FROM t", "1_000 is not a number"),
        ("SELECT 1", "Expected FROM"),
        ("SELECT a FROM t WHERE a /*+ OPTIONS('a'='b') */", "belongs to no table"),
        ("SELECT /*+ OPTIONS('a'='b') */ a FROM t", "belongs to no table"),
        pytest.param("SELECT " + "a, " * 40_000 + "a FROM t", "limit of 100,000 characters", id="long"),
        pytest.param("SELECT a FROM t" + f" {LOOKUP} proctime ON a = b" * 33, "limit of 32", id="joins"),
        pytest.param("SELECT " + "(" * 900 + "1" + ")" * 900 + " FROM t", "nests too deeply", id="deep"),
    ],
)
def test_what_is_not_supported_is_refused_by_name_and_place(text, message):
    with pytest.raises(SyncError, match=message) as caught:
        parse_select(text, PLACE)
    assert caught.value.place.file == "q.sql"


def test_tables_come_with_their_hints():
    select = parse_select(
        "SELECT /*+ LOOKUP('table'='d') */ * FROM c.`db.*`.`a``b` /* note */\n /*+ OPTIONS('a'='b') */ AS e\n"
        "JOIN d /*+ OPTIONS('c'='d') */ FOR SYSTEM_TIME AS OF e.proctime ON e.id = d.id\n"
        "left outer join s.`order` for system_time as of PROCTIME() w /*+ options('e'='f') */ ON e.id = w.id;",
        PLACE,
    )
    assert select.source.parts == ("c", "db.*", "a`b")
    assert select.source.hint == ("/*+ OPTIONS('a'='b') */", Place("q.sql", 4, 2))
    assert [(d.parts, d.place.line, d.hint[0]) for d in select.dimensions] == [
        (("d",), 5, "/*+ OPTIONS('c'='d') */"),
        (("s", "order"), 6, "/*+ options('e'='f') */"),
    ]


def test_a_batch_may_have_a_limit_and_no_table():
    select = parse_select("SELECT 1, 2 AS x, 3 x LIMIT 5", PLACE, batch=True)
    found, _ = SelectQuery(select, [], "UTC").bind([]).evaluate(pa.table({"any": [0]}))
    assert (select.source, select.limit, found.to_pylist()) == (None, 5, [{"EXPR$0": 1, "x": 2, "x0": 3}])


def test_the_fingerprint_follows_the_meaning_and_not_the_layout():
    def fingerprint(text, zone="UTC"):
        return SelectQuery(parse_select(text, PLACE), [], zone).fingerprint

    plain = fingerprint("SELECT UPPER(a) FROM t WHERE b = 'x'")
    assert plain == fingerprint(
        "select upper(`a`) -- why\nfrom t /*+ OPTIONS('password'='p') */ where (b='x')"
    )
    assert plain != fingerprint("SELECT UPPER(a) FROM t WHERE b = 'X'")
    assert plain != fingerprint("SELECT UPPER(a) FROM t WHERE b = 'x'", "+01:00")


def test_columns_pass_a_filter_exactly_and_in_order():
    source = columns(id="int", wide="decimal 65 30", bits="bits 64", took="duration", doc="json", text="text")
    odd = (Decimal("9" * 35 + "." + "9" * 30), 2**64 - 1, timedelta(hours=-838), '{"a":  1.0}', "a\0b")
    rows = pa.concat_tables(
        [table(source, [(n, *odd) for n in range(at, at + 3000)]) for at in (0, 3000)]
    ).slice(1)
    bound = bind("SELECT *, id + 1 AS next FROM t WHERE MOD(id, 7) IN (0, 8, 9, 10, 11, 12)", source)
    assert results(bound, rows) == [(n, *odd, n + 1) for n in range(7, 6000, 7)]
    assert bound.evaluate(rows)[1].to_pylist() == list(range(6, 5999, 7))
    assert results(bound, rows.slice(0, 0)) == results(bound, rows.slice(0, 2)) == []
    assert bound.passed == {column.name: column.name for column in source}


def test_names_match_exactly_or_else_in_any_case_that_is_unambiguous():
    source = columns(ab="int", AB="int", Value="int")
    assert bind("SELECT AB, T.value FROM t", source).inputs == {"AB", "Value"}
    with pytest.raises(TableError, match="Ab is ambiguous"):
        bind("SELECT Ab FROM t", source)


def test_the_first_failing_row_among_many_is_named():
    source = columns(id="int")
    with pytest.raises(TableError, match="id = 4321:"):
        bind("SELECT 1 / (id - 4321) FROM t", source).evaluate(table(source, [(n,) for n in range(9000)]))


def test_threads_share_a_bound_query():
    source = columns(id="int")
    query = SelectQuery(parse_select("SELECT id * 2 FROM t", PLACE), [], "UTC")
    assert query.bind(source) is query.bind(list(source))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: results(query.bind(source), table(source, [(n,)])), range(80)))
    assert found == [[(n * 2,)] for n in range(80)]


@pytest.mark.parametrize(
    ("have", "value", "wanted", "result", "passed"),
    [
        ("bigint", 5, "tinyint", 5, True),
        ("bigint", 5, "decimal 3 2", Decimal(5), True),
        ("bigint", 2**60 + 1, "double", float(2**60), False),
        ("decimal 20 0", Decimal(5), "int", 5, True),
        ("decimal 3 2", Decimal("-9.95"), "decimal 3 1", Decimal("-10.0"), False),
        ("decimal 65 30", Decimal("1.005"), "decimal 5 2", Decimal("1.01"), False),
        ("decimal 38 2", Decimal("1.99"), "int", 1, False),
        ("decimal 8 2", Decimal("0.07"), "double", 0.07, False),
        ("decimal 8 2", Decimal("1.25"), "decimal 1000 500", Decimal("1.25"), True),
        ("double", 1.005, "decimal 4 2", Decimal("1.01"), False),
        ("double", -1.9, "int", -1, False),
        ("boolean", True, "smallint", 1, True),
        ("int", 1, "boolean", True, True),
        ("bits 8", 255, "int", 255, True),
        ("text", "äöü", "varchar 3", "äöü", True),
        ("text", "[1]", "json", "[1]", False),
        ("json", "[1]", "text", "[1]", True),
        ("date", date(2024, 1, 2), "datetime", datetime(2024, 1, 2), True),
        (
            "datetime 0 6",
            datetime(2024, 1, 2, 3, 4, 5, 999999),
            "datetime",
            datetime(2024, 1, 2, 3, 4, 5),
            False,
        ),
        ("datetime", datetime(2024, 1, 2, 8), "instant 0 6", datetime(2024, 1, 2, tzinfo=UTC), False),
        ("instant", datetime(2024, 1, 1, 20, tzinfo=UTC), "date", date(2024, 1, 2), False),
        ("duration 0 6", timedelta(seconds=1.5), "duration", timedelta(seconds=1), False),
    ],
)
def test_a_value_takes_the_type_of_its_target(have, value, wanted, result, passed):
    source = columns(a=have)
    bound = bind("SELECT a, NULL FROM t", source, columns(b=wanted, c=wanted))
    assert results(bound, table(source, [(value,), (None,)])) == [(result, None), (None, None)]
    assert bound.passed == ({"b": "a"} if passed else {})


@pytest.mark.parametrize(
    ("have", "good", "bad", "wanted"),
    [
        ("int", 127, 128, "tinyint"),
        ("int", 9, 10, "decimal 3 2"),
        ("int", 1, 2, "boolean"),
        ("int", 0, -1, "boolean"),
        ("decimal 4 2", Decimal("9.94"), Decimal("9.95"), "decimal 2 1"),
        ("decimal 20 0", Decimal(1), Decimal(2**63), "bigint"),
        ("double", 1.0, 1e300, "float"),
        ("double", 1.0, float("nan"), "int"),
        ("double", 1.0, 100.0, "decimal 3 1"),
        ("text", "abc", "abcd", "varchar 3"),
        ("text", "1", "{", "json"),
    ],
)
def test_a_value_that_does_not_fit_names_its_row(have, good, bad, wanted):
    source = columns(id="int", a=have)
    rows = table(source, [(1, bad), (2, good), (3, bad), (4, good)])
    with pytest.raises(TableError, match=r"id = 3.*does not fit the column b"):
        bind("SELECT a FROM t WHERE id > 1", source, columns(b=wanted)).evaluate(rows)


@pytest.mark.parametrize(
    ("into", "message"),
    [
        ({"b": "text"}, "b is TEXT.*INT.*CAST"),
        ({"b": "date"}, "CAST"),
        ({"b": "int", "c": "int"}, "2 columns"),
    ],
)
def test_outputs_that_the_target_cannot_take_are_refused(into, message):
    with pytest.raises(TableError, match=message):
        bind("SELECT a FROM t", columns(a="int"), columns(**into))


def test_values_become_rows_of_the_targets_types():
    into = columns(id="bigint", day="date", amount="decimal 1000 500", note="varchar 3")
    found = values_rows("VALUES (1, '2024-01-02', 1, 'a'), (1 + 1, NULL, 2.25, NULL)", PLACE, into, "UTC")
    assert found.to_pydict() == {
        "id": [1, 2],
        "day": [date(2024, 1, 2), None],
        "amount": [Decimal(1), Decimal("2.25")],
        "note": ["a", None],
    }
    with pytest.raises(TableError, match=r"4:2: .*long.*does not fit"):
        values_rows("VALUES ('a'),\n('long')", PLACE, into[3:], "UTC")


def test_computed_columns_take_their_places_among_the_sources():
    source = columns(id="int", price="decimal 8 2", note="text")
    added = [
        ComputedColumn("code", "CAST(id AS STRING)", PLACE, first=True),
        ComputedColumn("twice", "price * 2", PLACE, "doubled", after="ID"),
        ComputedColumn("seen", "NOW()", PLACE),
    ]
    bound = ComputedQuery(added, "UTC").bind(source)
    assert [column.name for column in bound.columns] == ["code", "id", "twice", "price", "note", "seen"]
    assert results(bound, table(source, [(1, Decimal(2), "x")]))[0][:5] == ("1", 1, 4, 2, "x")
    assert (bound.inputs, bound.volatile, bound.columns[2].comment) == ({"id", "price"}, {"seen"}, "doubled")
    for wrong in (ComputedColumn("note", "1", PLACE), ComputedColumn("x", "1", PLACE, after="y")):
        with pytest.raises(TableError, match="There is"):
            ComputedQuery([wrong], "UTC").bind(source)


def test_importing_the_package_loads_neither_sqlglot_nor_duckdb():
    code = "import sys, sync_project.query; print({'sqlglot', 'duckdb', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_fingerprints_keep_the_values_that_targets_have_stored():
    text = (
        "SELECT CAST(a AS DECIMAL(9, 2)) AS x, 'it''s' FROM t "
        "LEFT JOIN d FOR SYSTEM_TIME AS OF PROCTIME() ON d.k = t.k WHERE b"
    )
    dimension = Dimension(("c", "d", "t"), describe=lambda: None, lookup=None)
    assert SelectQuery(parse_select(text, PLACE), [dimension], "UTC").fingerprint == "0aeeb5e5627e9d6b"
    assert (
        ComputedQuery([ComputedColumn("x", "a + 1", PLACE, after="a")], "UTC").fingerprint
        == "d861cbb53d4081c8"
    )
