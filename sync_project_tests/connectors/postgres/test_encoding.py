import json
from itertools import product

import pyarrow as pa

from sync_project.connectors.postgres.encoding import without_nul
from sync_project.model.rows import Rows
from sync_project.model.schema import Column, TableSchema
from sync_project.model.types import DataType, Kind


def test_an_escaped_backslash_in_json_starts_no_nul():
    values = ["".join(parts) for parts in product(["\\", "\0", "u0000", '"', ""], repeat=5)]
    table = pa.table({"v": pa.array(map(json.dumps, values), pa.large_string())})

    rows = without_nul(Rows(table), TableSchema((Column("v", DataType(Kind.JSON)),)))

    assert [*map(json.loads, rows.table["v"].to_pylist())] == [v.replace("\0", "\ufffd") for v in values]
    assert rows.originals["v"].to_pylist() == [json.dumps(v) if "\0" in v else None for v in values]
