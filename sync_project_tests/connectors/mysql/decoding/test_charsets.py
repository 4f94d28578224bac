"""Text in any character set comes out as the server itself converts it."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from sync_project.connectors.mysql.decoding.charsets import Charsets, longest_character
from sync_project.connectors.mysql.decoding.errors import DecodeError
from sync_project.model.errors import TableError
from sync_project_tests.connectors.mysql.decoding.random_values import quoted
from sync_project_tests.connectors.mysql.decoding.tables import Table, column, mysql_only, server_charsets


def charsets_of(source):
    return {name: longest for name, _, _, longest in source.execute("SHOW CHARACTER SET") if name != "binary"}


def test_every_character_set_has_its_width(source):
    charsets = charsets_of(source)
    assert {name: longest_character(name) for name in charsets} == charsets


def test_text_in_every_character_set_is_equal_by_both_paths(source):
    random = Random(1)
    points = [*range(0xD800), *range(0xE000, 0x10000), *random.sample(range(0x10000, 0x110000), 500)]
    random.shuffle(points)
    names = charsets_of(source)
    table = Table(source, *(column(name, "mediumtext", charset=name) for name in names))
    ascii_then_more = "".join(map(chr, range(256)))
    table.run(f"SET @text = {quoted(ascii_then_more + ''.join(map(chr, points)))}")
    values = table.insert([[f"CONVERT(@text USING {name})" for name in names]]).values()
    for name in names:
        assert values[name] == table.read_by_pymysql(f"`{name}`"), name
    assert "河" in values["gbk"][0] and "ж" in values["koi8r"][0]


def test_bytes_that_no_character_maps_to_are_equal_by_both_paths(source):
    random = Random(1)
    charsets = {
        name: longest for name, longest in charsets_of(source).items() if not name.startswith(("utf", "ucs"))
    }

    def sequence(longest):
        pair = bytes([random.randint(0x81, 0xFE), random.randint(0x40, 0xFE)])
        longer = {
            1: random.randbytes(1),
            2: pair,
            3: b"\x8f" + pair,
            4: bytes([pair[0], 0x31, pair[1], 0x35]),
        }
        return f"x'{random.choice([longer[1], pair, longer[longest]]).hex()}7a'"

    table = Table(source, *(column(name, "varchar", 9, charset=name) for name in charsets))
    table.insert([sequence(longest) for longest in charsets.values()] for _ in range(500))
    assert "?z" in table.values()["gbk"]


@mysql_only
def test_gb18030_reaches_past_the_basic_plane(source):
    text = "a€河\u0080\uffff😀\U0010ffff"
    assert server_charsets(source.server).decode(text.encode("gb18030"), "gb18030") == text


def test_the_server_is_asked_once_and_only_when_needed(mariadb_server):
    queries = []
    charsets = Charsets(lambda sql: queries.append(sql) or mariadb_server.execute(sql))
    assert charsets.decode("é😀".encode("utf-16-be"), "utf16") == "é😀"
    assert queries == []
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(charsets.decode, [b"\x80\x81\xe9"] * 8, ["latin1"] * 8)) == {"€\x81é"}
    assert len(queries) == 1


@pytest.mark.parametrize(
    ("charset", "data"),
    [
        *(
            ("utf8mb4", data)
            for data in ("80", "c080", "c3", "e08080", "eda080", "f08f8080", "f4908080", "c341")
        ),
        *(("utf16", data) for data in ("00", "d800", "dc00", "d8000041")),
        ("ucs2", "d83dde00"),
        ("utf32", "00110000"),
    ],
)
def test_text_that_is_not_unicode_is_refused(charset, data):
    with pytest.raises(DecodeError, match=charset):
        Charsets(None).decode(bytes.fromhex(data), charset)


@pytest.mark.parametrize(
    ("charset", "stored"),
    [
        ("ucs2", "0061d83dde000020"),
        ("utf8mb3", "61eda0bdedb88020"),
        ("utf32", "000000610000d83d0000de0000000020"),
    ],
)
def test_surrogate_halves_are_replaced_and_their_originals_kept(mariadb_source, charset, stored):
    table = Table(
        mariadb_source, column("v", "varchar", 5, charset=charset), column("c", "char", 5, charset=charset)
    )
    table.insert([["'ok'", "NULL"], [f"x'{stored}'"] * 2, ["'after'", "''"]])
    for rows in (*table.batches(), table.logged()):
        assert rows.table["v"].to_pylist() == ["ok", "a\ufffd\ufffd ", "after"]
        assert rows.table["c"].to_pylist() == [None, "a\ufffd\ufffd", ""]
        assert rows.originals["c"].to_pylist() == [None, r'"a\ud83d\ude00"', None]


def test_a_surrogate_in_a_key_stops_the_table_and_names_the_row(source):
    table = Table(source, column("name", "varchar", 5, charset="ucs2"), key=("id", "name"))
    table.insert([["'ok'"], ["x'd800'"]])
    for read in (table.selected, table.logged):
        with pytest.raises(TableError, match=r"`name`.*not valid Unicode.*id = 2"):
            read()
