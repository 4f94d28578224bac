import pyarrow as pa

from sync_project.model.errors import Place
from sync_project.model.rows import arrow_type
from sync_project.model.schema import Column
from sync_project.model.types import DataType, Kind
from sync_project.query import SelectQuery, parse_select

PLACE = Place("q.sql", 3, 5)


def data_type(spelled):
    """From the likes of `decimal 5 2`."""
    kind, *sizes = spelled.split()
    return DataType(Kind(kind), *map(int, sizes))


def columns(**types):
    return [Column(name, data_type(spelled)) for name, spelled in types.items()]


def table(of, rows):
    return pa.table(
        {c.name: pa.array([row[n] for row in rows], arrow_type(c.type)) for n, c in enumerate(of)}
    )


def bind(text, source, into=None, dimensions=(), zone="Asia/Shanghai"):
    return SelectQuery(parse_select(text, PLACE), dimensions, zone).bind(source, into)


def results(bound, rows):
    found, _ = bound.evaluate(rows)
    assert found.schema == pa.schema([(c.name, arrow_type(c.type)) for c in bound.columns])
    return list(zip(*(column.to_pylist() for column in found.columns), strict=True))
