from decimal import Context, Decimal
from random import Random

import pyarrow as pa
import pytest

from sync_project.connectors.postgres.binary_format import binary, read_binary
from sync_project.connectors.postgres.sink import loading
from sync_project.model.rows import arrow_type
from sync_project.model.types import DataType, Kind
from sync_project_tests.connectors.mysql.decoding.random_values import every_column, random_row
from sync_project_tests.connectors.mysql.decoding.test_damaged_input import damage


@pytest.fixture
def sent_in_binary(monkeypatch):
    """The sizes of what is, which is all that may be."""
    sizes = []
    monkeypatch.setattr(loading, "BINARY_FROM_BYTES", 0)
    monkeypatch.setattr(loading, "binary", lambda rows, types: sizes.append(len(rows)) or binary(rows, types))
    return sizes


def test_random_values_of_every_type_arrive_whole_by_copy_and_by_log(sync, source, sent_in_binary):
    random, columns = Random(0), every_column(source.server.flavor)
    source.execute("SET sql_mode = '', innodb_strict_mode = 0")
    source.execute(f"CREATE TABLE t (id INT PRIMARY KEY, {', '.join(sql for _, sql in columns)})")
    for ids in (range(25), range(25, 40)):
        for id in ids:
            source.execute(f"INSERT INTO t VALUES ({id}, {', '.join(map(str, random_row(random, columns)))})")
        source.execute("UPDATE t SET id = id + 100 WHERE id < 5")
        sync.settle()

    assert sum(sent_in_binary) == 40


def test_decimals_of_any_size_and_scale_keep_every_digit(target):
    random = Random(0)
    for digits, scale in [
        (1, 0),
        (4, 4),
        (9, 3),
        (18, 1),
        (20, 0),
        (38, 38),
        (39, 6),
        (65, 30),
        (76, 0),
        (76, 73),
    ]:
        numbers = [0, 1, -1, 10**digits - 1, 1 - 10**digits, 10 ** (digits - 1)]
        numbers += [
            random.randrange(-(10 ** (n := random.randint(1, digits))) + 1, 10**n) for _ in range(200)
        ]
        values = [Decimal(number).scaleb(-scale, Context(prec=99)) for number in numbers]
        data_type = DataType(Kind.DECIMAL, digits, scale)
        column = pa.array([None, *values], arrow_type(data_type))[1:]
        target.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t (v numeric({digits}, {scale}))")
        with target.connection.cursor().copy("COPY t FROM STDIN (FORMAT binary)") as copy:
            copy.write(b"".join(binary(pa.table({"v": column}), [data_type])))

        assert [value for (value,) in target.execute("SELECT v FROM t")] == values


def test_a_column_that_someone_has_retyped_gets_text(mariadb_sync, sent_in_binary):
    sync = mariadb_sync
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    sync.once()
    sync.target.execute("ALTER TABLE t ALTER v TYPE real")
    sync.source.execute("INSERT INTO t VALUES (1, 7)")
    sync.once()

    assert (sync.target.execute("SELECT v FROM t"), sent_in_binary) == ([(7.0,)], [])


def test_a_row_that_is_refused_is_named(mariadb_sync, sent_in_binary):
    sync = mariadb_sync
    sync.source.execute("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)")
    sync.once()
    sync.target.execute("ALTER TABLE t ADD CHECK (v <> 'bad')")
    sync.source.execute(r"INSERT INTO t VALUES (1, 'a\nb'), (2, 'a\nb'), (3, 'bad'), (4, 'c')")
    sync.attempt()

    assert "The row with id = 3" in sync.seen.events[0] and sent_in_binary


def test_damaged_rows_give_columns_or_an_error():
    types = [DataType(kind) for kind in (Kind.INT, Kind.BINARY, Kind.DATETIME, Kind.SMALLINT, Kind.BINARY)]
    values = [[1, None], [b"abc", b""], [None, 5], [-2, 3], [None, b"x" * 20]]
    rows = pa.table([pa.array(v, arrow_type(t)) for v, t in zip(values, types, strict=True)], list("abcde"))
    data, random, refused = b"".join(binary(rows, types)), Random(0), 0
    assert pa.table(read_binary(data, types), rows.column_names) == rows
    for _ in range(5000):
        try:
            pa.table(read_binary(damage(random, data), types), rows.column_names).validate(full=True)
        except ValueError:
            refused += 1

    assert 100 < refused < 4900
