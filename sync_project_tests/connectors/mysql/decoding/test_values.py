"""Each type comes out the same by SELECT and from the binlog, and as another client reads it."""

import datetime as dt
import ipaddress
import struct
import uuid
from random import Random

import pytest

from sync_project.model.errors import TableError
from sync_project.model.rows import arrow_type
from sync_project_tests.connectors.mysql.decoding.random_values import (
    every_column,
    random_row,
    temporal_columns,
)
from sync_project_tests.connectors.mysql.decoding.tables import Table, column, only_on


def assert_equal_to_pymysql(table):
    values = table.values()
    for defined in table.definition.columns:
        name = f"`{defined.name.replace('`', '``')}`"
        expected = table.read_by_pymysql(
            name + {"bit": "+0", "float": "+0e0", "double": "+0e0"}.get(defined.type, "")
        )
        if defined.type == "timestamp":
            expected = [value and value.replace(tzinfo=dt.UTC) for value in expected]
        assert values[defined.name] == expected, defined.name


@pytest.mark.parametrize("engine", ["InnoDB", "MyISAM"])
def test_random_values_of_every_type_are_equal_by_both_paths(source, engine):
    random = Random(engine)
    columns = every_column(source.server.flavor)
    table = Table(source, *columns, options=f"ENGINE={engine}")
    table.insert(random_row(random, columns) for _ in range(200))
    assert_equal_to_pymysql(table)
    expected = [(defined.name, arrow_type(defined.data_type)) for defined in table.definition.columns]
    assert [(field.name, field.type) for field in table.logged().table.schema] == expected


def test_old_temporal_formats_are_equal_by_both_paths(mariadb_source, set_global):
    set_global(mariadb_source.server, "mysql56_temporal_format", 0)
    random = Random(1)
    columns = temporal_columns()
    table = Table(mariadb_source, *columns).insert(random_row(random, columns) for _ in range(200))
    assert bytes([12] * 7 + [7] * 7 + [11] * 7) in table.table_map
    assert_equal_to_pymysql(table)


def test_floats_keep_every_bit(source):
    doubles = [
        0.1,
        5e-324,
        -2.2250738585072014e-308,
        -1.7976931348623157e308,
        2.0**53 + 2,
        -1.2345678901234567e-5,
    ]
    singles = [16777215.0, 912.3456, 1e-45, -3.4028234e38, 0.1, 1.17549435e-38]
    table = Table(source, column("d", "double"), column("f", "float"))
    values = table.insert((f"{d:.17e}", f"{f:.17e}") for d, f in zip(doubles, singles, strict=True)).values()
    assert values["d"] == doubles
    assert values["f"] == [struct.unpack("f", struct.pack("f", value))[0] for value in singles]


def test_negative_zero_is_equal_by_both_paths(source):
    table = Table(source, column("d", "double"), column("f", "float"), column("r", "double", 8, 2))
    values = table.insert([("-0e0", "-0e0", "-0e0"), ("-1e-300 * 1e-300", "-1e-300", "-0.0001e0")]).values()
    assert values["d"] == values["f"] == values["r"] == [0, 0]
    assert repr(values["f"][1]) == ("0.0" if source.server.flavor == "mariadb" else "-0.0")


def test_the_longest_times_keep_their_sign(source):
    table = Table(source, column("t", "time", 0, 1))
    values = table.insert([["'-838:59:59'"], ["'838:59:59'"], ["'-00:00:00.1'"]]).values()
    assert [value.total_seconds() for value in values["t"]] == [-3020399, 3020399, -0.1]


def test_the_calendar_agrees_with_pythons(source):
    days = [
        dt.date(year, 1, 1) + dt.timedelta(n)
        for year in (1, 1900, 1969, 2000, 2024, 9999)
        for n in range(365)
    ]
    assert Table(source, column("d", "date")).insert([f"'{day}'"] for day in days).values()["d"] == days


def test_dates_that_no_calendar_has_become_null_and_are_accounted_for(source):
    assert_impossible_dates_are_accounted_for(source)


def test_dates_that_no_calendar_has_are_accounted_for_in_the_old_formats_too(mariadb_source, set_global):
    set_global(mariadb_source.server, "mysql56_temporal_format", 0)
    assert_impossible_dates_are_accounted_for(mariadb_source)


def assert_impossible_dates_are_accounted_for(source):
    dates = ["2019-02-29", "1900-02-29", "2019-04-31", "2019-00-00", "2019-03-00", "0000-01-01"]
    moments = [f"{date} 01:02:03.40" for date in dates[1:]] + ["0000-00-00 00:00:01.00"]
    table = Table(source, column("d", "date"), column("m", "datetime", 0, 2), column("s", "timestamp", 0, 3))
    impossible = [(f"'{date}'", f"'{moment}'", "NULL") for date, moment in zip(dates, moments, strict=True)]
    table.insert([(0, 0, 0), *impossible, ("'2020-02-29'", "NULL", "NULL")])

    for rows in (*table.batches(), table.logged()):
        assert rows.table["d"].to_pylist() == [None] * 7 + [dt.date(2020, 2, 29)]
        assert rows.table["m"].null_count == rows.table["s"].null_count == 8
        assert rows.zero_dates == 3
        assert {name: texts.to_pylist() for name, texts in rows.originals.items()} == {
            "d": [None, *dates, None],
            "m": [None, *moments, None],
        }
    assert table.run("DELETE FROM $t").logged().zero_dates == 3


@pytest.mark.parametrize("date", ["0000-01-01", "2019-00-00", "2019-02-31"])
def test_a_key_that_no_calendar_has_stops_the_table_and_names_the_row(source, date):
    table = Table(source, column("day", "date"), key=("id", "day")).insert([["'2020-01-01'"], [f"'{date}'"]])
    for read in (table.selected, table.logged):
        with pytest.raises(TableError, match=f"`day` holds {date}.*id = 2, day = '{date}'"):
            read()


def test_geometry_becomes_ewkb(source):
    table = Table(source, column("g", "geometry"))
    table.insert([["ST_GeomFromText('POINT(1 2)')"], ["ST_GeomFromText('LINESTRING(1 2, 3 4)', 3857)"]])
    assert table.values()["g"] == [
        struct.pack("<BI2d", 1, 1, 1, 2),
        struct.pack("<BIII4d", 1, 0x20000002, 3857, 2, 1, 2, 3, 4),
    ]


@only_on("9")
def test_a_vector_is_its_floats(source):
    table = Table(source, column("v", "vector", 3)).insert([["STRING_TO_VECTOR('[1.5, -2, 0]')"]])
    assert table.values()["v"] == [struct.pack("<3f", 1.5, -2, 0)]


def test_mariadbs_own_types_read_as_the_server_prints_them(mariadb_source):
    random = Random(1)

    def row():
        groups = [random.choice([0, 0, 0, 1, 0xFFFF, random.randrange(65536)]) for _ in range(8)]
        sparse = struct.pack(">8H", *groups)
        identifier = uuid.UUID(
            bytes=random.choice([sparse, random.randbytes(16)]), version=random.randint(1, 5)
        )
        identifier = random.choice([identifier, uuid.UUID(bytes=sparse[:6] + bytes(10))])
        return (
            f"'{identifier}'",
            f"'{ipaddress.ip_address(sparse[:4])}'",
            f"x'{sparse.hex()}'",
            random.randrange(100),
        )

    columns = column("u", "uuid"), column("four", "inet4"), column("six", "inet6"), column("y", "year", 2)
    table = Table(mariadb_source, *columns).insert(row() for _ in range(2000))
    assert_equal_to_pymysql(table)


@pytest.mark.parametrize("wrap", ["OFF", "ON"])
def test_compressed_columns_are_inflated(mariadb_source, wrap):
    table = Table(
        mariadb_source,
        column("v", "varchar", 255, charset="latin1", sql="COMPRESSED"),
        column("t", "mediumtext", sql="COMPRESSED"),
        column("b", "blob", sql="COMPRESSED"),
        column("vb", "varbinary", 254, sql="COMPRESSED"),
    )
    table.run(f"SET column_compression_zlib_wrap = {wrap}")
    table.insert([value] * 4 for value in ("''", "'é'", "NULL", "REPEAT('é€ ', 40)", "REPEAT('x', 70000)"))
    assert sum(map(len, table.events)) < 2000
    assert_equal_to_pymysql(table)
