"""Row images, their runs, and the check of the table map."""

from dataclasses import replace

import pytest

from sync_project.connectors.mysql.decoding.errors import SchemaMismatchError, UnknownLabelError
from sync_project_tests.connectors.mysql.decoding.tables import Table, column, mysql_8_only, only_on

with_metadata = only_on("mariadb", "8.0", "8.4", "9")


def images(run):
    rows = run.rows.table.to_pylist()
    return [(after, *row.values()) for after, row in zip(run.after.to_pylist(), rows, strict=True)]


def changed(table, name, /, **fields):
    columns = [replace(c, **fields) if c.name == name else c for c in table.definition.columns]
    return replace(table.definition, columns=tuple(columns))


def test_full_images_make_one_run_in_log_order(source):
    table = Table(source, column("v", "varchar", 5)).insert([["'a'"], ["NULL"]])
    (run,) = table.run("UPDATE $t SET id = 3, v = 'b' WHERE id = 2; DELETE FROM $t WHERE id = 1").runs()
    assert (run.operation, run.before_columns, run.after_columns) == ("mixed", None, None)
    assert images(run) == [(True, 1, "a"), (True, 2, None), (False, 2, None), (True, 3, "b"), (False, 1, "a")]
    assert table.decoder().decode([]) == []


def test_minimal_images_make_runs_that_name_their_columns(source):
    table = Table(source, column("a", "int"), column("b", "text")).insert([[1, "'x'"], [2, "'y'"]])
    table.run(
        "SET binlog_row_image = MINIMAL; UPDATE $t SET a = 5 WHERE id = 1;"
        "UPDATE $t SET a = NULL WHERE id = 2; UPDATE $t SET b = 'z' WHERE id = 1;"
        "INSERT INTO $t (id, b) VALUES (3, 'w'); DELETE FROM $t WHERE id = 2;"
        "SET binlog_row_image = NOBLOB; UPDATE $t SET b = 'v' WHERE id = 3"
    )
    assert [
        (run.operation, run.before_columns, run.after_columns, images(run)) for run in table.runs()[1:]
    ] == [
        (
            "update",
            ("id",),
            ("a",),
            [(False, 1, None, None), (True, None, 5, None), (False, 2, None, None), (True, None, None, None)],
        ),
        ("update", ("id",), ("b",), [(False, 1, None, None), (True, None, None, "z")]),
        ("insert", None, ("id", "b"), [(True, 3, None, "w")]),
        ("delete", ("id",), None, [(False, 2, None, None)]),
        ("update", ("id", "a"), None, [(False, 3, None, None), (True, 3, None, "v")]),
    ]


def test_compressed_events_are_inflated(mariadb_source, set_global):
    set_global(mariadb_source.server, "log_bin_compress", 1)
    table = Table(mariadb_source, column("v", "text")).insert([["REPEAT('q', 4000)"]])
    (run,) = table.run("UPDATE $t SET v = REPEAT('r', 999); DELETE FROM $t").runs()
    assert [event[4] for event in table.events] == [166, 167, 168]
    assert images(run) == [
        (True, 1, "q" * 4000),
        (False, 1, "q" * 4000),
        (True, 1, "r" * 999),
        (False, 1, "r" * 999),
    ]


def test_the_hidden_column_of_a_long_unique_key_is_read_past(mariadb_source):
    table = Table(mariadb_source, column("v", "text"), indexes="UNIQUE (v)", hidden_columns=1)
    assert table.insert([["'a'"], ["'b'"]]).values()["v"] == ["a", "b"]
    with pytest.raises(SchemaMismatchError, match="3 columns where 2"):
        table.decoder(replace(table.definition, hidden_columns=0))


@mysql_8_only
def test_the_hidden_columns_of_functional_indexes_are_read_past(source):
    casts = {"n": "UNSIGNED", "s": "CHAR(300)", "d": "DECIMAL(6,2)", "t": "DATETIME(3)", "day": "DATE"}
    indexes = [f"INDEX ((CAST(j->'$.{name}' AS {type} ARRAY)))" for name, type in casts.items()]
    table = Table(
        source, column("j", "json"), indexes=", ".join([*indexes, "INDEX ((id + 1))"]), hidden_columns=6
    )
    table.insert([["""'{"n": [1, 2], "s": ["a", "b"], "d": [1.5]}'"""], ["'{}'"]])
    assert table.values()["id"] == [1, 2]
    table.run("SET binlog_row_value_options = 'PARTIAL_JSON'; UPDATE $t SET j = JSON_REPLACE(j, '$.n[0]', 3)")
    assert table.logged().table["j"][3].as_py() == table.read_by_pymysql("j")[0]


@pytest.mark.parametrize("labels", [("a",), ("a", None)])
@pytest.mark.parametrize("type", ["enum", "set"])
def test_only_a_row_that_uses_an_unknown_label_is_refused(source, type, labels):
    table = Table(source, column("v", type, labels=("a", "b"))).insert([["'a'"]])
    decoder = table.decoder(changed(table, "v", labels=labels))
    assert images(decoder.decode(table.events)[0]) == [(True, 1, "a")]
    with pytest.raises(UnknownLabelError, match="`v`"):
        decoder.decode(table.run("UPDATE $t SET v = 'b'").events)


def test_a_table_map_of_another_shape_is_refused_with_the_reason(source):
    differences = [
        (column("a", "int"), {"type": "bigint"}, "is INT in the binlog, where BIGINT was"),
        (column("b", "varchar", 10), {"length": 11}, r"VARCHAR of 40 bytes .* VARCHAR\(11\) in utf8mb4"),
        (column("c", "char", 100), {"charset": "latin1"}, "CHAR of 400 bytes"),
        (column("d", "decimal", 8, 2), {"scale": 3}, r"DECIMAL\(8, 2\) .* DECIMAL\(8, 3\)"),
        (column("e", "datetime", 0, 3), {"scale": 4}, r"DATETIME\(3\)"),
        (column("f", "bit", 9), {"length": 10}, r"BIT\(9\)"),
        (column("g", "text"), {"type": "longtext"}, "TEXT OR BLOB"),
        (column("h", "set", labels=("a",)), {"labels": tuple("abcdefghi")}, "with 9 labels"),
        (column("i", "enum", labels=("a",)), {"type": "set"}, "ENUM"),
    ]
    table = Table(source, *(defined for defined, _, _ in differences)).run("INSERT INTO $t (id) VALUES (1)")
    for (defined, _), fields, reason in differences:
        with pytest.raises(SchemaMismatchError, match=f"`{defined.name}` .*{reason}"):
            table.decoder(changed(table, defined.name, **fields))


@with_metadata
def test_full_metadata_is_used_when_it_is_there(source, set_global):
    set_global(source.server, "binlog_row_metadata", "FULL")
    table = Table(
        source,
        column("y", "year"),
        column("b", "bit", 3),
        column("é", "int"),
        column("u", "int", unsigned=True),
        column("s", "set", labels=("x", "😀")),
        column("e", "enum", labels=("x", "é"), charset="latin1"),
    ).insert([[2000, 1, -1, 1, 3, 2]])
    assert table.values()["é"] == [-1]
    with pytest.raises(SchemaMismatchError, match="column `u` where `w`"):
        table.decoder(changed(table, "u", name="w"))
    with pytest.raises(SchemaMismatchError, match="`u` is unsigned"):
        table.decoder(changed(table, "u", unsigned=False))
    for name in ("s", "e"):
        (run,) = table.decoder(changed(table, name, labels=("x", None))).decode(table.events)
        assert images(run)[0][-2:] == ("x,😀", "é")
