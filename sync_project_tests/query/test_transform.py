from datetime import UTC, datetime

import pyarrow as pa
import pytest

from sync_project.model.errors import Place
from sync_project.model.rows import arrow_type
from sync_project.model.schema import Column, TableName
from sync_project.model.settings import Metadata
from sync_project.model.types import DataType, Kind
from sync_project.query import TransformQuery, parse_transform

PLACE = Place("a.yaml", 1, 1)
COLUMNS = {
    Column("id", DataType(Kind.INT)): [1, 2, 3],
    Column("city", DataType(Kind.TEXT)): ["Lyon", "\tKyoto\n", None],
    Column("op_ts", DataType(Kind.INSTANT, scale=3)): [datetime.fromtimestamp(1.5, UTC)] * 3,
    Column("op_type", DataType(Kind.TEXT)): ["+I"] * 3,
}
ROWS = pa.table(
    {column.name: pa.array(values, arrow_type(column.type)) for column, values in COLUMNS.items()}
)


def bound(projection, condition=None):
    transform = parse_transform((projection, PLACE), condition and (condition, PLACE), [Metadata.TIME])
    query = TransformQuery(transform, TableName("b", "t"), "UTC", ["op_ts", "op_type"], lower_case=False)
    return query.bind(list(COLUMNS))


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("city LIKE 'yo'", [1, 2]),
        ("city LIKE '^L.*n$'", [1]),
        ("city LIKE 'L%'", []),
        ("city NOT LIKE 'L'", [2]),
        ("city LIKE 'L%' ESCAPE '!'", [1]),
        ("city <> 'Lyon'", [2, 3]),
        ("city NOT IN ('Lyon')", [2, 3]),
        ("NOT (city > 'A')", [2, 3]),
        ("TRIM(city) = 'Kyoto'", [2]),
        ("CAST(city AS INT) IS NULL AND CAST('2.9' AS INT) = id", [2]),
        ("CONCAT_WS('.', __namespace_name__, __schema_name__, city) = 'b.Lyon'", [1]),
        ("twice = 4 AND __table_name__ = 't'", [2]),
    ],
)
def test_filters_have_flink_cdcs_meaning(condition, ids):
    rows, numbers = bound("id, id * 2 AS twice", condition).evaluate(ROWS)

    assert rows.to_pydict() == {"id": ids, "twice": [id * 2 for id in ids]}
    assert numbers.to_pylist() == [id - 1 for id in ids]


@pytest.mark.parametrize("projection", ["*, UPPER(city) AS city", "UPPER(city) city, *"])
def test_a_named_column_outranks_the_star_and_the_filter_sees_it(projection):
    query = bound(projection, "city = 'LYON'")

    assert query.evaluate(ROWS)[0].to_pylist() == [{"id": 1, "city": "LYON"}]
    assert (query.passed, query.inputs, query.filtered_by) == ({"id": "id"}, {"city"}, {"city"})


def test_metadata_fields():
    query = bound(
        "id AS n, __schema_name__ || '.' || city AS at, __table_name__, __data_event_type__ AS op, op_ts"
    )

    last = {"n": 3, "at": "b.null", "__table_name__": "t", "op": "+I", "op_ts": 1500}
    assert query.evaluate(ROWS)[0].to_pylist()[-1] == last
    assert (query.passed, query.inputs) == ({"n": "id", "op": "op_type"}, {"city", "op_ts"})
