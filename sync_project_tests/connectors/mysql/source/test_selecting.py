"""Whatever the server leaves out, a query gives what it gives for the whole table."""

from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pytest

from sync_project.interfaces.source import Chunk
from sync_project.model.schema import TableName
from sync_project.model.selection import Selection
from sync_project_tests.connectors.mysql.source.conftest import connect
from sync_project_tests.query.running import bind

COLUMNS = {
    "n INT": "NULL, -1, 0, 1, 2, 300, 2147483647",
    "big BIGINT UNSIGNED": "NULL, 0, 9007199254740992, 9007199254740993, 18446744073709551615",
    "price DECIMAL(12, 2)": "NULL, -0.01, 0, 1.5, 1.51, 100",
    "yr YEAR": "NULL, 0, 1999, 2024",
    "x DOUBLE(5, 2)": "NULL, 0.1, 1.5",
    "word VARCHAR(9)": r"NULL, '', 'a', 'A', 'a ', 'ä', '😀', '😁', 'it''s', '\\', '%s'",
    "west CHAR(9) CHARSET latin1": "NULL, 'a', 'A ', 'ä', '?', '€'",
    "state ENUM('z', '1', 'a')": "NULL, 1, 2, 3",
    "d DATE NOT NULL": "'0000-00-00', '2024-02-30', '2024-00-00', '2024-03-01', '2024-03-02', '0500-01-01'",
    "dt DATETIME(3)": "NULL, '0000-00-00', '2024-03-01', '2024-03-01 00:00:00.001', '2024-03-01 08:00:00'",
    "ts TIMESTAMP NULL": "NULL, '0000-00-00', '2024-02-29 16:00:00', '2024-03-01', '2024-03-01 08:00:00'",
}
SENT = """n = 1; n <> 1; 1 < n; n BETWEEN 0 AND 2; n IN (1, 300, 9999999999); n IS NULL; n >= 1 + 1; n > 1.0
    big = 9007199254740993; big > 9223372036854775807; big IN (-1, 0); price >= 1.5; price < 0; price = 100
    word = 'a'; word <> 'a'; word IN ('😀', 'it''s', '\\', '%s', ''); word IS NULL; west = 'A'; west IN ('€', '😀')
    state = '1'; state <> 'a'; d = '2024-03-01'; d < DATE '2024-03-02'; d >= TIMESTAMP '2024-03-02 00:00:00'
    dt > '2024-03-01 00:00:00'; dt <= DATE '2024-03-01'; dt = '2024-03-01 00:00:00.0014'
    ts = '2024-03-01 08:00:00'; ts > TIMESTAMP '2024-03-01 00:00:00'; ts < DATE '2024-03-02'
    n = 1 OR word = 'a'; n > 0 AND price > 0"""
SENT_ONE_WAY = """n > 0 AND UPPER(word) = 'A'; d IS NOT NULL AND n > 0; (n = 1) IS TRUE; (n = 1) IS FALSE
    NOT (n = 1 OR x > 1); dt IS NOT NULL"""
KEPT_BACK = """n = 1 OR UPPER(word) = 'A'; n < 1.5; n = big; n IN (1, NULL); n IS DISTINCT FROM 1; n + 1 = 2
    big = 9007199254740992E0; price > 1.505; yr > 24; x = 0.1; word > 'a'; word LIKE 'a%'; state < 'b'
    d < '0600-01-01'; d < TIMESTAMP '2024-03-01 00:00:01'; dt < TIMESTAMP '2024-03-01 00:00:00.0004'
    ts > '1960-01-01 00:00:00'; dt < LOCALTIMESTAMP; dt = CAST('2024-03-01 08:00:00' AS TIMESTAMP_LTZ(3))"""


def listed(filters):
    return [each.strip() for line in filters.splitlines() for each in line.split(";")]


class Table:
    def __init__(self, source, reader, schema):
        self.name, self.reader, self.schema = TableName(source.name, "t"), reader, schema
        self.whole = self.read(None)

    def read(self, selection):
        found = self.reader.read(self.name, replace(self.schema, selection=selection), Chunk(0, None, None))
        blocks = [rows.table for rows in found]
        return pa.concat_tables(blocks) if blocks else self.whole[:0]

    def count_read(self, condition):
        query = bind(f"SELECT id FROM t WHERE {condition}", self.schema.table.columns)
        part = self.read(Selection(query.inputs, query.necessary_condition))
        found, wanted = (sorted(query.evaluate(rows)[0]["id"].to_pylist()) for rows in (part, self.whole))
        assert found == wanted, condition
        return len(part)


def check_filters(source, indexed):
    names = [column.split()[0] for column in COLUMNS]
    indexes = [f"KEY ({name})" for name in names] * indexed
    values = [each.split(", ") for each in COLUMNS.values()]
    rows = (f"({n}, {', '.join(each[n % len(each)] for each in values)})" for n in range(200))
    source.execute("SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'")
    source.execute(f"CREATE TABLE t (id INT PRIMARY KEY, {', '.join([*COLUMNS, *indexes])})")
    source.execute(f"INSERT INTO t VALUES {', '.join(rows)}")
    with closing(connect(source)) as connected, closing(connected.reader()) as reader:
        table = Table(source, reader, connected.describe(TableName(source.name, "t")))
        for condition in listed(SENT):
            assert max(table.count_read(condition), table.count_read(f"NOT ({condition})")) < 200, condition
        for condition in listed(SENT_ONE_WAY):
            assert table.count_read(condition) < 200, condition
            table.count_read(f"NOT ({condition})")
        for condition in listed(KEPT_BACK):
            assert table.count_read(condition) == 200, condition
            table.count_read(f"NOT ({condition})")


def test_a_filter_keeps_its_meaning_at_the_server(mariadb_source):
    check_filters(mariadb_source, indexed=True)


@pytest.mark.long
@pytest.mark.parametrize("indexed", [False, True])
def test_a_filter_keeps_its_meaning_on_every_flavour(source, indexed):
    check_filters(source, indexed)


def test_a_zero_date_in_a_key_is_earlier_than_any_other(mariadb_source):
    source = mariadb_source
    source.execute("SET sql_mode = ''; CREATE TABLE t (d DATE, id INT, PRIMARY KEY (d, id))")
    source.execute("INSERT INTO t VALUES ('0000-00-00', 1), ('2024-01-01', 2), ('2025-01-01', 3)")
    with closing(connect(source)) as connected, closing(connected.reader()) as reader:
        table = Table(source, reader, connected.describe(TableName(source.name, "t")))
        filters = ("d < '2024-06-01'", "d <> '2024-01-01'", "d > '2024-06-01'", "d IS NOT NULL")
        assert [*map(table.count_read, filters)] == [2, 2, 1, 3]


def test_under_a_rate_limit_columns_are_left_out_but_no_rows(mariadb_source):
    source = mariadb_source
    source.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)"
    )
    limited = connect(source, options={"scan.snapshot.rows-per-second": "1000"})
    with closing(limited), closing(limited.reader()) as reader:
        table = Table(source, reader, limited.describe(TableName(source.name, "t")))
        assert table.count_read("a = 1") == 2
        assert table.read(Selection(frozenset("b"))).column_names == ["id", "b"]
