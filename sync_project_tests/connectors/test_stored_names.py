"""Targets hold these names. A field may be added with a default, but none may be renamed."""

import json
from dataclasses import MISSING, fields

import pytest

from sync_project.connectors.hologres.source import position as hologres
from sync_project.connectors.mysql import definition, native
from sync_project.connectors.mysql.source.position import BinlogPosition, LogPoint
from sync_project.connectors.postgres.source.definitions import Attribute, Definition
from sync_project.connectors.postgres.source.position import WalPosition
from sync_project.connectors.starrocks.options import TableOptions
from sync_project.connectors.starrocks.sink.lease import WorkerRecord
from sync_project.model.schema import TableName

KEYS = {
    BinlogPosition: "server installation point mariadb gtids prepared",
    LogPoint: "file offset created",
    WalPosition: "server slot lsn definitions quiet_since",
    Definition: "oid partitioned attributes key storage versions generated labels dependencies membership",
    Attribute: "name number type_oid modifier spelt base",
    WorkerRecord: "holder lease beat stem open next",
    TableOptions: "clauses time_zone two_phase timeout max_rows max_bytes",
}

# A MySQL schema is stored without the fields that have their defaults, so those are fixed too.
KEYS_AND_DEFAULTS = {
    TableName: "namespace name",
    native.NativeSchema: "definition ancestors=() overlapping=()",
    native.Ancestor: "table definition",
    definition.TableDefinition: """columns key=None charset='' collation='' engine='innodb' comment=''
        foreign_keys=() hidden_columns=0 unique_indexes=() versioned=False""",
    definition.ColumnDefinition: """name type length=0 scale=0 unsigned=False charset='' collation='' labels=()
        nullable=True generated=False default=None default_known=True comment='' zerofill=False
        auto_increment=False expression=() stored=None binary_labels=False concealed='' sealed_labels=''""",
    definition.UniqueKey: "name columns ordered",
    definition.UniqueIndex: "name columns prefixes hashed=False overlong=False",
    definition.ForeignKey: "name columns parent parent_columns on_delete='' on_update=''",
}


@pytest.mark.parametrize("record", KEYS)
def test_a_record_keeps_its_keys(record):
    assert {field.name for field in fields(record)} == set(KEYS[record].split())


@pytest.mark.parametrize("record", KEYS_AND_DEFAULTS)
def test_a_mysql_schema_keeps_its_keys_and_defaults(record):
    found = {f.name if f.default is MISSING else f"{f.name}={f.default!r}" for f in fields(record)}
    assert found == set(KEYS_AND_DEFAULTS[record].split())


def test_a_hologres_position_keeps_its_order():
    text = "hologres " + json.dumps([[[["public", "t"], ["7", "2", 60, 1.5, [3, 4]]]], False])
    mark = hologres.Mark(table_id="7", version="2", ttl=60, read_at=1.5, lsns=(3, 4))
    position = hologres.BinlogPosition.of({TableName("public", "t"): mark})

    assert position.dump() == text
    assert hologres.BinlogPosition.load(text) == position
