"""The kernel takes only the transactions that the assembler would give whole, and finds the same in them."""

import struct
from collections import Counter, defaultdict
from random import Random

import pytest

from sync_project.connectors.mysql.decoding._kernel import ROWS_EVENT_TYPES, Events, Stretch
from sync_project.connectors.mysql.source.binlog import events
from sync_project.connectors.mysql.source.binlog.tracker import layout_of
from sync_project.connectors.mysql.source.binlog.transactions import Assembler
from sync_project.connectors.mysql.source.gtids import GtidSet
from sync_project_tests.connectors.mysql.decoding.test_damaged_input import ROUNDS, damage

FLAVORS = [events.MARIADB_GTID, events.GTID, events.ANONYMOUS_GTID]


def event(kind, body=b"", time=0):
    return events.HEADER.pack(time, kind, 200, events.BODY + len(body), 0, 0) + body


def query(text):
    return event(events.QUERY, struct.pack("<IIBHH", 0, 0, 1, 0, 200) + bytes(200) + b"d\0" + text)


def update(table_id, after=0xFF, kind=24, rows=b""):
    return event(kind, struct.pack("<Q", table_id) + bytes([8, 0xFF, after]) + rows)


def transaction(random, flavor, number):
    writer = random.choice([1, 1, 1, 0xF0])
    if flavor == events.MARIADB_GTID:
        logged = [
            event(flavor, struct.pack("<QIB", number, writer, 0)),
            event(events.ANNOTATION, b"REPLACE t"),
        ]
    else:
        logged = [event(flavor, bytes([0, *[writer] * 16]) + struct.pack("<Q", number)), query(b"BEGIN")]
    for _ in range(random.randint(0, 3)):
        table_id, name = random.choice([7, 0xFFF0]), random.choice([b"a", b"b"])
        logged.append(event(events.TABLE_MAP, struct.pack("<Q", table_id) + b"\1d\0\1" + name + b"\0"))
        logged += [update(table_id, rows=random.randbytes(9)) for _ in range(random.randint(1, 2))]
    return [*logged, event(events.XID, bytes(8), time=random.getrandbits(32))]


def log_of(random, flavor):
    return [each for n in range(6) for each in transaction(random, flavor, 250 + n + n // 4)]


def stretch_of(logged, most_bytes=1 << 20):
    found = Events()
    for each in logged:
        found.append(0, each)
    return Stretch(found, 0, most_bytes)


def assert_assembled_alike(stretch, logged):
    assembler = Assembler(lambda _: True, lambda _: pytest.fail("A statement was taken."))
    whole = [ended for each in logged[: stretch.stop] if (ended := assembler.take(0, each))]
    expected = defaultdict(list)
    for number, ended in enumerate(whole, 1):
        assert not ended.doubt
        layouts = {}
        for each in ended:
            if each[4] == events.TABLE_MAP:
                layouts[each[19:25]] = layout_of(each)
            else:
                assert each[4] in ROWS_EVENT_TYPES
                expected[layouts[each[19:25]]].append((each, (number, ended.time)))
    assert assembler.is_idle
    assert stretch.count == len(whole)
    assert {
        layout_of(t.table_map): list(zip(t.events, t.commits, strict=True)) for t in stretch.tables
    } == expected
    series = [(events.gtid(last), count) for last, count in stretch.gtids]
    gtids = [(*last[:-1], max(last[-1] - n, 0)) for last, count in series for n in reversed(range(count))]
    assert gtids == [ended.gtid for ended in whole]


@pytest.mark.parametrize("flavor", FLAVORS)
def test_a_stretch_ends_ahead_of_the_first_transaction_that_is_not_plain(flavor):
    unusual = [
        query(b"SAVEPOINT s"),
        query(b"COMMIT"),
        update(99),
        update(7, kind=167),
        event(events.INCIDENT),
    ]
    unusual += [
        event(events.XA_PREPARE, bytes(13)),
        event(events.TRANSACTION_PAYLOAD, bytes(9)),
        event(99, bytes(9)),
    ]
    unusual += [update(7, after=0x7F)] if flavor == events.MARIADB_GTID else []
    random = Random(flavor)
    for odd in [*unusual, transaction(random, flavor, 1)[0]] * 20:
        plain, last = log_of(random, flavor), transaction(random, flavor, 1)
        last.insert(random.randrange(2, len(last)), odd)

        stretch = stretch_of(plain + last)

        assert stretch.stop == len(plain)
        assert_assembled_alike(stretch, plain)


def test_a_stretch_ends_with_the_transaction_that_fills_it():
    stretch = stretch_of(log_of(Random(1), events.GTID), most_bytes=1)

    assert {number for rows in stretch.tables for number, _ in rows.commits} == {stretch.count}


@pytest.mark.parametrize("flavor", FLAVORS)
def test_a_damaged_event_ends_a_stretch_or_reads_as_it_does_alone(flavor):
    random, counts = Random(flavor), Counter()
    for _ in range(ROUNDS // 5):
        logged = log_of(random, flavor)
        at = random.randrange(len(logged))
        logged[at] = damage(random, logged[at])
        stretch = stretch_of(logged)
        counts[stretch.count == 6] += 1
        if stretch.stop <= at or logged[at][4] != events.TABLE_MAP:  # The kernel does not read a map's names.
            assert_assembled_alike(stretch, logged)
    assert min(counts[True], counts[False]) > ROUNDS // 50


def test_a_series_of_gtids_counts_as_each_of_them():
    counted = GtidSet("a:1-3:20")
    counted.add("a", 6, 3)
    counted.add("a", 12, 3)

    assert str(counted) == "a:1-6:10-12:20-20"
    assert [last for last in range(7, 24) if not counted.has_any("a", last, 3)] == [9, 15, 16, 17, 18, 19, 23]
