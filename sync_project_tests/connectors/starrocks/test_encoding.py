import json
from datetime import timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from sync_project.connectors.starrocks.sink import encoding
from sync_project.connectors.starrocks.sink.encoding import TEXT, bodies, parsed, printed
from sync_project.model.rows import arrow_type
from sync_project.model.types import DataType, Kind


@pytest.mark.parametrize("spelt_at_once", [1, 60, 1 << 20])
def test_bodies_keep_to_their_limits_and_hold_every_character(monkeypatch, spelt_at_once):
    monkeypatch.setattr(encoding, "_SPELT_BYTES", spelt_at_once)
    values = [None, "", "x" * 500, *map(chr, range(200)), "😀"]
    table = pa.table({'a"': pa.array(["left out", *values], TEXT)}).slice(1)
    parts = list(bodies(table, max_rows=7, max_bytes=100))

    assert [json.loads(line)['a"'] for part in parts for line in bytes(part.data).splitlines()] == values
    assert sum(part.rows for part in parts) == len(values) > 5 * len(parts)
    assert all(part.rows <= 7 and (len(part.data) <= 100 or part.rows == 1) for part in parts)


@pytest.mark.parametrize("scale", [2, 10, 30])
def test_a_decimal_key_reads_the_same_at_any_scale(scale):
    kind, texts = DataType(Kind.DECIMAL, scale + 20, scale), ["0", "100", "-0.05", "10.1", None]
    values = pa.array([text and Decimal(text) for text in texts], arrow_type(kind))

    assert printed(pa.chunked_array([values]), kind, in_key=True, zone="UTC").to_pylist() == texts


def test_times_are_written_as_mysql_shows_them():
    kind, texts = DataType(Kind.DURATION), ["-838:59:59", "00:00:00", "-00:00:10.00001", None]
    values = parsed(texts, kind, in_key=False, zone="UTC")

    assert values[2].as_py() == -timedelta(seconds=10, microseconds=10)
    assert printed(pa.chunked_array([values]), kind, in_key=False, zone="UTC").to_pylist() == texts
