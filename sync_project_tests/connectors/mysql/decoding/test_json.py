"""Binary JSON reads as MySQL prints it."""

import json
from decimal import Decimal
from random import Random

import pytest

from sync_project.connectors.mysql.decoding.errors import DecodeError
from sync_project_tests.connectors.mysql.decoding.random_values import quoted, random_document, random_float
from sync_project_tests.connectors.mysql.decoding.tables import Table, column, mysql_8_only, mysql_only

PARTIAL_UPDATE = 39


def assert_documents_match(source, expressions):
    table = Table(source, column("j", "json")).insert([expression] for expression in expressions)
    logged, selected = table.logged().table["j"].to_pylist(), table.selected()["j"].to_pylist()
    for ours, theirs in zip(logged, selected, strict=True):
        assert json.loads(ours, parse_float=Decimal) == json.loads(theirs, parse_float=Decimal)
        assert ours == theirs or source.server.flavor == "5.7"  # which prints 2e0 as 2


@mysql_only
def test_random_documents_small_large_and_deep_match(source):
    random = Random(1)
    documents = [random_document(random) for _ in range(300)]
    large = {
        "pad": "x" * 70000,
        "all": [*documents, "y" * 70000, 2**64 - 1, -(2**31), 2**32 - 1],
        "n": -70000,
    }
    texts = [*map(json.dumps, [*documents, large]), "[" * 99 + "1" + "]" * 99]
    unsigned = ", ".join(f"CAST({2**bits - 1} AS UNSIGNED)" for bits in (16, 32, 64))
    assert_documents_match(
        source,
        [*map(quoted, texts), f"JSON_ARRAY({unsigned})", f"JSON_ARRAY({unsigned}, REPEAT('x', 70000))"],
    )


@mysql_only
def test_doubles_have_the_servers_digits(source):
    random = Random(1)
    doubles = [2.0**power for power in range(-1074, 1024)] + [random_float(random) for _ in range(3000)]
    doubles += [digits * 10.0**power for power in range(-20, 25) for digits in (1, -1.5, 1.2345678901234567)]
    assert_documents_match(source, [f"JSON_ARRAY({value:.17e})" for value in [0.0, -0.0, *doubles]])


@mysql_only
def test_typed_values_match(source):
    values = [
        *(
            f"CAST({n} AS DECIMAL({size}))"
            for n in ("4.50", "-0.001", 0, 10**18 + 7)
            for size in ("30,0", "65,30")
        ),
        *("0.5", "-12.250", "CAST(0.25 AS DECIMAL(2,2))"),
        *(
            "DATE '0001-02-03'",
            "TIME '-838:59:58.25'",
            "TIME '01:02:03'",
            "TIMESTAMP '9999-12-31 23:59:59.000001'",
        ),
        *("x''", "x'ca'", "x'cafe'", "b'101'", "POINT(1, 2)"),
        *(f"CAST(REPEAT('z', {size}) AS BINARY)" for size in (3, 56, 57, 58, 114, 200)),
    ]
    assert_documents_match(source, [f"JSON_ARRAY({value})" for value in values] + ["CAST(1.10 AS JSON)"])


@mysql_only
def test_a_document_that_was_never_given_reads_as_null(source):
    table = Table(source, column("j", "json", sql="NOT NULL")).run("INSERT IGNORE INTO $t (id) VALUES (1)")
    assert table.values()["j"] == ["null"]


def partial_table(source):
    document = {
        "pad": "p" * 900,
        "a": [1, 2.5, {"b c": "long enough"}],
        "é": 1,
        'q"\\\n': [0],
        "": 1,
        "$x": 2,
    }
    table = Table(source, column("other", "json"), column("j", "json"), column("n", "int"))
    table.insert([["'[1]'", f"JSON_SET({quoted(json.dumps(document))}, '$.exact', 1.10)", 0]] * 2)
    table.events.clear()
    return table.run("SET binlog_row_value_options = 'PARTIAL_JSON'")


@mysql_8_only
def test_partial_updates_are_applied_to_the_before_image(source):
    table = partial_table(source)
    for change in [
        """JSON_REPLACE(j, '$.a[2]."b c"', 'short', '$."é"', 2e0, '$.""', 5, '$."$x"', NULL)""",
        "JSON_SET(j, '$.new', JSON_OBJECT('k', 4.50), '$.zz', 1, '$.a[9]', 'end')",
        "JSON_SET(j, '$.a[last]', 7, '$.a[last-1]', 8, '$.zz[0]', 3)",
        "JSON_INSERT(j, '$.b', TRUE, '$.new.k', 0)",
        "JSON_REMOVE(j, '$.a[0]', '$.zz', '$.a[last]')",
        "JSON_SET(j, " + quoted(r'$."q\"\\\n"[1]') + ", 'x')",
        "JSON_REMOVE(j, '$.absent')",
    ]:
        table.events.clear()
        table.run(f"UPDATE $t SET j = {change}, n = n + 1")
        assert [event[4] for event in table.events] == [PARTIAL_UPDATE], change
        (run,) = table.runs()
        assert run.rows.table.filter(run.after).to_pylist() == table.selected().to_pylist(), change


@mysql_8_only
def test_a_partial_update_without_its_before_image_is_refused(source):
    table = partial_table(source).run(
        "SET binlog_row_image = MINIMAL; UPDATE $t SET j = JSON_SET(j, '$.a', 1)"
    )
    with pytest.raises(DecodeError, match="partial JSON"):
        table.runs()
