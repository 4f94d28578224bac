import dataclasses

import pytest

from sync_project.frontends.sql.parser import MAX_SCRIPT_SIZE, parse_script
from sync_project.frontends.sql.statements import OtherStatement
from sync_project.frontends.sql.tokens import MAX_NESTING
from sync_project.model.errors import Place, SyncError

CLEAN = """CREATE CATALOG shop WITH ('type' = 'mysql');
USE CATALOG shop;
CREATE TABLE IF NOT EXISTS t COMMENT 'two
lines' AS TABLE s /*+ OPTIONS('server-id' = '7') */;
"""


def parse(text):
    return parse_script(text, "a.sql")


def refusal(text):
    with pytest.raises(SyncError) as caught:
        parse(text)
    return caught.value


def without_places(node):
    if isinstance(node, list | tuple):
        return [without_places(item) for item in node]
    if dataclasses.is_dataclass(node):
        return {name: without_places(value) for name, value in vars(node).items() if name != "place"}
    return node


def test_every_clause_of_a_ctas_is_read():
    (ctas,) = parse(
        r"""CREATE TABLE dw.dw.`ods.a``b` (CONSTRAINT k PRIMARY KEY (x, `y z`) NOT ENFORCED) COMMENT 'it''s'
        PARTITIONED BY (day) WITH ('A' = '\d; -- /*') AS TABLE shop.2024_orders /*+ OPTIONS('b' = '') */
        ADD COLUMN (x AS CONCAT(a, ')', b[1]) FIRST, total AS price * first COMMENT 'sum' AFTER x)"""
    )
    assert ctas.target.parts == ("dw", "dw", "ods.a`b")
    assert ctas.source.parts == ("shop", "2024_orders")
    assert (ctas.key.names, ctas.partitioned_by.names, ctas.comment) == (("x", "y z"), ("day",), "it's")
    assert [(o.key, o.value) for o in ctas.target_options + ctas.source_options] == [
        ("a", r"\d; -- /*"),
        ("b", ""),
    ]
    assert [(c.name, c.expression, c.comment, c.first, c.after) for c in ctas.computed] == [
        ("x", "CONCAT(a, ')', b[1])", "", True, None),
        ("total", "price * first", "sum", False, "x"),
    ]


@pytest.mark.parametrize("opening", ["BEGIN STATEMENT SET;", "EXECUTE STATEMENT SET BEGIN"])
def test_a_statement_set_holds_its_statements(opening):
    (group,) = parse(
        f"""{opening}
        CREATE DATABASE a AS DATABASE b INCLUDING TABLE 'x.*', 'y' EXCLUDING TABLE 'x1';
        CREATE DATABASE c AS DATABASE d INCLUDING ALL TABLES;
        END"""
    )
    first, second = group.statements
    assert [p.text for p in first.including] == ["x.*", "y"]
    assert [p.text for p in first.excluding] == ["x1"]
    assert (second.including, second.place) == ((), Place("a.sql", 3, 9))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.lower(),
        CLEAN.replace("'server-id'", "' Server-ID '"),
        CLEAN.rstrip(";\n"),
        CLEAN.replace(";", ";;"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.replace("USE", "\u200b\u3000USE"),
        CLEAN.replace(";\n", "; -- it's “done”;\n/* and ' so\n on */"),
        CLEAN.replace("'mysql')", "'mysql',)"),
        CLEAN.replace("shop", "`shop`"),
    ],
)
def test_a_script_means_the_same_however_it_was_saved_or_typed(text):
    assert without_places(parse(text)) == without_places(parse(CLEAN))


@pytest.mark.parametrize(
    ("text", "line", "column", "words"),
    [
        ("SET ‘a’ = ‘b’", 1, 5, "typographic"),
        ("SET 'a’ = 'b'", 1, 5, "typographic"),
        ('SET "a" = "b"', 1, 5, "single quotes"),
        ("USE a；", 1, 6, "full-width"),
        ("\x1b[1mUSE a", 1, 1, "control character"),
        ("# note", 1, 1, "--"),
        ("USE a;\r\n  CRAETE TABLE", 2, 3, "Expected a statement"),
        ("USE a\nUSE b", 2, 1, "semicolon"),
        ("USE my-db", 1, 7, "backticks"),
        ("USE `a;\nUSE `b`", 1, 5, "backtick"),
        ("USE `${name}`", 1, 5, "placeholder"),
        ("USE a; /* note", 1, 8, "never closed"),
        ("/* note\nCREATE TABLE a AS TABLE b /*+ OPTIONS() */;", 1, 1, "runs into a hint"),
        ("CREATE TABLE a AS TABLE b /* + OPTIONS('k'='v') */", 1, 27, "/*+"),
        ("CREATE TABLE a /*+ OPTIONS() */ AS TABLE b", 1, 16, "found a hint"),
        ("CREATE TABLE a WITH ('k'='v\n) AS TABLE b /*+ OPTIONS('c'='d') */", 1, 26, "not closed"),
        ("CREATE TABLE a WITH ('k'='1', 'K'='2') AS TABLE b", 1, 31, "a.sql:1:22"),
        ("CREATE TABLE a WITH ('k'='1' 'l'='2') AS TABLE b", 1, 30, '","'),
        ("CREATE TABLE a.b.c.d AS TABLE b", 1, 14, "`schema.table`"),
        ("CREATE TABLE a AS TABLE b ADD COLUMN c AS f(d", 1, 46, '")"'),
        ("CREATE TABLE a AS TABLE b ADD COLUMN c AS;", 1, 42, "an expression"),
        ("CREATE DATABASE a AS DATABASE b INCLUDING TABLE t", 1, 49, "single quotes"),
        ("BEGIN STATEMENT SET; USE a;", 1, 1, "END"),
        ("BEGIN STATEMENT SET; BEGIN STATEMENT SET;", 1, 22, "do not nest"),
    ],
)
def test_a_mistake_is_told_with_its_place_and_a_remedy(text, line, column, words):
    error = refusal(text)
    assert error.place == Place("a.sql", line, column)
    assert words in str(error)
    assert error.remedy


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("insert overwrite a select ';' from b", "INSERT OVERWRITE"),
        ("CREATE TABLE a AS SELECT 1", "CREATE TABLE ... AS SELECT"),
    ],
)
def test_other_flink_statements_are_known_by_name(text, name):
    first, _ = parse(f"{text}; USE a")
    assert first == OtherStatement(name, Place("a.sql", 1, 1))


def test_input_past_a_limit_is_refused():
    def nested(depth):
        return f"CREATE TABLE a AS TABLE b ADD COLUMN c AS {'(' * depth}1{')' * depth}"

    assert len(parse(nested(MAX_NESTING))) == 1
    assert "limit of 64" in str(refusal(nested(MAX_NESTING + 1)))
    assert "limit of 1,048,576" in str(refusal(" " * (MAX_SCRIPT_SIZE + 1)))
    assert "256 characters" in str(refusal(f"USE {'a' * 257}"))


@pytest.mark.parametrize(
    "head", ["a /*+ OPTIONS('k'='v') */ (x, `y z`)", "a (x, `y z`) /*+ OPTIONS('k'='v') */"]
)
def test_an_insert_keeps_its_query_as_written(head):
    insert, values = parse(f"insert into {head}\n  select ';' -- ;\n from b; INSERT INTO a VALUES (1, ';')")
    assert (insert.columns, [option.key for option in insert.options]) == (("x", "y z"), ["k"])
    assert (insert.query, insert.query_place) == ("select ';' -- ;\n from b", Place("a.sql", 2, 3))
    assert values.query == "VALUES (1, ';')"
