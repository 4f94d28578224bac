"""Reading a SELECT from the socket, and defaults through the same parser."""

import datetime as dt
from decimal import Decimal

import pymysql
import pytest

from harness.servers import mysql_rows
from sync_project.connectors.mysql.decoding.errors import DecodeError
from sync_project.connectors.mysql.decoding.result_set import literal_rows, read_rows
from sync_project.connectors.mysql.definition import ColumnDefinition, TableDefinition
from sync_project_tests.connectors.mysql.decoding.tables import Table, column, mysql_8_only, reader

FULL_PACKET = 0xFFFFFF
NUMBERS = TableDefinition((ColumnDefinition("seq", "bigint"),))


def numbers(source, count, condition="TRUE"):
    return f"FROM `{source.name}`.seq_1_to_{count} WHERE {condition}"


def test_a_long_result_comes_in_batches_and_leaves_the_connection_usable(mariadb_source):
    with reader(mariadb_source.server) as session:
        batches = list(read_rows(session, NUMBERS, numbers(mariadb_source, 1_000_000)))
        assert len(batches) == 2
        assert [n for rows in batches for n in rows.table["seq"].to_pylist()] == list(range(1, 1_000_001))
        assert list(read_rows(session, NUMBERS, numbers(mariadb_source, 9, "seq > 9"))) == []
        assert mysql_rows(session, "SELECT 7") == [(7,)]


def test_rows_of_more_than_one_packet_are_joined(mariadb_source):
    # With the id and the lengths, the second row fills a packet exactly.
    sizes = [1, FULL_PACKET - 6, 2 * FULL_PACKET + 5, 2]
    table = Table(mariadb_source, column("b", "longblob"))
    table.insert([f"LEFT(REPEAT('abcdefg', {size // 7 + 1}), {size})"] for size in sizes)
    assert table.selected().equals(table.logged().table)
    assert table.selected()["b"].to_pylist() == [(b"abcdefg" * (size // 7 + 1))[:size] for size in sizes]


@mysql_8_only
def test_rows_are_read_over_tls(source):
    table = Table(source, column("t", "mediumtext")).insert([["REPEAT('é', 300000)"], ["'x'"]])
    with reader(source.server, ssl={"check_hostname": False}) as session:
        (rows,) = read_rows(session, table.definition, f"FROM {table.name}")
        assert mysql_rows(session, "SHOW STATUS LIKE 'Ssl_cipher'")[0][1]
    assert rows.table["t"].to_pylist() == ["é" * 300000, "x"]


def test_a_server_error_is_raised_before_or_among_the_rows(mariadb_source):
    with reader(mariadb_source.server) as session:
        with pytest.raises(pymysql.ProgrammingError, match="missing"):
            list(read_rows(session, NUMBERS, f"FROM `{mariadb_source.name}`.missing"))
        with pytest.raises(pymysql.OperationalError, match="out of range"):
            list(read_rows(session, NUMBERS, numbers(mariadb_source, 99999, "50000 - seq >= 0")))
        assert mysql_rows(session, "SELECT 7") == [(7,)]


def test_a_lost_connection_is_an_error_and_not_a_short_result(mariadb_source):
    with reader(mariadb_source.server) as session:
        batches = read_rows(session, NUMBERS, numbers(mariadb_source, 10**9))
        next(batches)
        mariadb_source.execute(f"KILL {session.thread_id()}")
        with pytest.raises(pymysql.OperationalError):
            list(batches)


def test_an_abandoned_result_closes_its_connection(mariadb_source):
    with reader(mariadb_source.server) as session:
        batches = read_rows(session, NUMBERS, numbers(mariadb_source, 10**9))
        next(batches)
        batches.close()
        assert not session.open


@pytest.mark.parametrize(
    ("type", "length", "scale", "default", "expected"),
    [
        ("int", 0, 0, None, None),
        ("tinyint", 0, 0, "-128", -128),
        ("decimal", 6, 3, "-1.5", Decimal("-1.500")),
        ("double", 0, 0, "1.5e-7", 1.5e-7),
        ("bit", 1, 0, "\x01", True),
        ("bit", 16, 0, "\x01\xff", 511),
        ("binary", 3, 0, "\xff", b"\xff\0\0"),
        ("char", 3, 0, "é ", "é"),
        ("varchar", 3, 0, "", ""),
        ("datetime", 0, 3, "2020-02-29 01:02:03.5", dt.datetime(2020, 2, 29, 1, 2, 3, 500000)),
        ("date", 0, 0, "0000-00-00", None),
        ("time", 0, 0, "-100:00:00", dt.timedelta(hours=-100)),
    ],
)
def test_a_default_becomes_a_row(type, length, scale, default, expected):
    rows = literal_rows([ColumnDefinition("c", type, length, scale, default=default)])
    assert rows.table.to_pylist() == [{"c": expected}]


@pytest.mark.parametrize(
    ("type", "default"),
    [
        *(("tinyint", text) for text in ("128", "1.5", "", "-")),
        *(("decimal", text) for text in ("1.234", "100", ".")),
        *(("double", text) for text in ("1e999", "nan", "1e")),
        ("datetime", "CURRENT_TIMESTAMP"),
        ("time", "1:60:00"),
        ("bit", "1"),
        ("blob", "河"),
    ],
)
def test_a_default_that_does_not_parse_is_refused(type, default):
    with pytest.raises(DecodeError, match="`c`"):
        literal_rows([ColumnDefinition("c", type, 4, 2, default=default)])
