"""Truncated and mutated input gives rows or an error, never a crash or a hang.

SYNC_TEST_ROUNDS sets how many inputs each test tries.
"""

import os
import struct
import zlib
from collections import Counter
from random import Random

import pytest

from sync_project.connectors.mysql.decoding._kernel import Events, ResultParser, json_text
from sync_project.connectors.mysql.decoding.batches import to_rows
from sync_project.connectors.mysql.decoding.errors import DecodeError
from sync_project.connectors.mysql.decoding.result_set import _expression, _layout
from sync_project.connectors.mysql.decoding.row_events import RowDecoder
from sync_project.model.errors import TableError
from sync_project_tests.connectors.mysql.decoding.random_values import (
    every_column,
    random_row,
    temporal_columns,
)
from sync_project_tests.connectors.mysql.decoding.tables import Table, column, reader

ROUNDS = int(os.environ.get("SYNC_TEST_ROUNDS") or 5000)


def damage(random, data):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 8])):
        at = random.randrange(len(data) + 1)
        match random.randrange(8):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + random.randint(1, 9)]
            case 2:
                data[at:at] = random.randbytes(random.randint(1, 9))
            case 3:
                size = random.choice([1, 2, 4, 8])
                data[at : at + size] = random.choice([b"\0", b"\xff", b"\xfe", b"\x80"]) * size
            case _:
                data[at : at + 1] = random.randbytes(1)
    return bytes(data)


def survive(attempt):
    """Damage must be caught in some rounds and slip through in others, or the rounds have reached nothing."""
    outcomes = Counter()
    for _ in range(ROUNDS):
        try:
            for rows in attempt():
                rows.table.validate(full=True)
            outcomes["decoded"] += 1
        except (DecodeError, TableError):
            outcomes["refused"] += 1
    assert min(outcomes["decoded"], outcomes["refused"]) > ROUNDS // 50


def random_tables(source, random, columns):
    """Narrow tables, so that damage is as likely to hit a small cell as a large one."""
    groups = [columns[start : start + 8] for start in range(0, len(columns), 8)]
    return [Table(source, *group).insert(random_row(random, group) for _ in range(3)) for group in groups]


def mariadb_tables(source, random, set_global):
    own = column("u", "uuid"), column("i", "inet6"), column("c", "text", sql="COMPRESSED")
    tables = [
        Table(source, *own).insert([["'12345678-1234-4234-8234-123456789abc'", "'::1'", "REPEAT('ab', 99)"]])
    ]
    set_global(source.server, "mysql56_temporal_format", 0)
    tables += random_tables(source, random, temporal_columns())
    set_global(source.server, "log_bin_compress", 1)
    return [*tables, Table(source, column("t", "text")).insert([["REPEAT('ab', 999)"]])]


def mysql_tables(source):
    document = (
        "JSON_OBJECT('a', JSON_ARRAY(1, 70000, 1.5e-9, 4.50, TIME '1:2:3', DATE '2020-01-02', x'ca'),"
        "'b', JSON_OBJECT('c', 'some text', 'd', NULL))"
    )
    documents = Table(source, column("j", "json")).insert([[document]])
    if source.server.flavor != "5.7":
        documents.run("SET binlog_row_value_options = 'PARTIAL_JSON'")
        documents.run("UPDATE $t SET j = JSON_REMOVE(JSON_SET(j, '$.a[1]', 2, '$.b.e', 3), '$.b.d')")
    return [documents] * 5 + [
        Table(source, column("t", "text", charset="gb18030")).insert([["'a河\u0080😀'"]])
    ]


def test_damaged_events_never_crash(source, set_global):
    random = Random(1)
    mariadb = source.server.flavor == "mariadb"
    if source.server.flavor != "5.7":
        set_global(source.server, "binlog_row_metadata", "FULL")
    tables = random_tables(source, random, every_column(source.server.flavor))
    tables.append(Table(source, column("g", "geometry"), column("t", "text", charset="ujis")))
    tables[-1].insert([["ST_GeomFromText('POINT(1 2)', 3857)", "'a河é'"]])
    tables += mariadb_tables(source, random, set_global) if mariadb else mysql_tables(source)
    for table in tables:
        table.run("UPDATE $t SET id = id + 10 LIMIT 1; SET binlog_row_image = MINIMAL; DELETE FROM $t")
        table.run("SET binlog_row_image = FULL")
    decoders = {table: table.decoder() for table in tables}

    def attempt():
        table = random.choice(tables)
        if random.random() < 0.1:
            decoder = RowDecoder(
                table.definition, damage(random, table.table_map), table.charsets, mariadb=mariadb
            )
            return [run.rows for run in decoder.decode(table.events)]
        return [run.rows for run in decoders[table].decode([damage(random, random.choice(table.events))])]

    survive(attempt)


def test_damaged_result_sets_never_crash(source):
    random = Random(1)
    results = []
    with reader(source.server, conv={}, use_unicode=False) as session, session.cursor() as cursor:
        for table in random_tables(source, random, every_column(source.server.flavor)):
            cursor.execute(
                f"SELECT {', '.join(map(_expression, table.definition.columns))} FROM {table.name}"
            )
            for row in cursor:
                cells = (
                    b"\xfb" if cell is None else struct.pack("<BH", 252, len(cell)) + cell for cell in row
                )
                results.append((table.definition, _layout(table.definition), b"".join(cells)))

    def attempt():
        definition, layout, row = random.choice(results)
        row = damage(random, row)
        stream = struct.pack("<I", len(row)) + row + b"\5\0\0\1\xfe\0\0\2\0"
        if random.random() < 0.2:
            stream = damage(random, stream)
        parser = ResultParser(layout, 0)
        cut = random.randrange(len(stream) + 1)
        if parser.feed(stream[:cut]) is None:
            parser.feed(stream[cut:])
        return [to_rows(parser.take(), definition)]

    survive(attempt)


def nested_arrays(depth, copies):
    """Binary JSON in which all `copies` elements of each array are the same bytes."""
    value = struct.pack("<HH", 0, 4)
    for _ in range(depth):
        header_size = 4 + 3 * copies
        entries = struct.pack("<BH", 2, header_size) * copies
        value = struct.pack("<HH", copies, header_size + len(value)) + entries + value
    return b"\2" + value


def test_json_that_is_too_deep_or_unfolds_without_end_is_refused():
    assert json_text(nested_arrays(2, 1)) == "[[[]]]"
    for document in (nested_arrays(5000, 1), nested_arrays(90, 2)):
        with pytest.raises(DecodeError):
            json_text(document)


def test_only_intact_events_are_taken_from_packets():
    random, events, packets, offset = Random(1), [], b"", 2**32 - 500  # the ends in their headers wrap
    for size in range(23, 63):
        offset += size
        event = struct.pack("<IBIIIH", 0, 16, 1, size, offset % 2**32, 0) + random.randbytes(size - 23)
        events.append((offset, event))
        packets += struct.pack("<IB", size + 1, 0) + event + struct.pack("<I", zlib.crc32(event))

    def taken(data, special=b""):
        (found := Events()).take(data, 0, 2**32 - 500, True, special)
        return list(found)

    assert (taken(packets), taken(packets, b"\x10")) == (events, [])
    counts = Counter()
    for _ in range(ROUNDS):
        found = taken(damage(random, packets))
        assert found == events[: len(found)]
        counts[len(found) < len(events)] += 1
    assert counts[True] > ROUNDS // 2
