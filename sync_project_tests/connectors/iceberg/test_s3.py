"""A warehouse in a real S3 server, with its catalog in SQLite."""

import pytest
from pyiceberg.catalog.sql import SqlCatalog

from harness.object_store import ACCESS_KEY, BUCKET, REGION, SECRET_KEY, S3Server


@pytest.mark.long
def test_a_warehouse_in_s3(sync, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("SYNC_SECRET_S3", SECRET_KEY)
    with S3Server() as server:
        properties = {
            "uri": f"sqlite:///{sync.target.folder}/catalog.db",
            "warehouse": f"s3://{BUCKET}/warehouse",
            "s3.endpoint": server.endpoint,
            "s3.region": REGION,
            "s3.access-key-id": ACCESS_KEY,
            "s3.secret-access-key": SECRET_KEY,
        }
        sync.target.lake = SqlCatalog("dst", **properties)
        sync.write(target_options=properties | {"s3.secret-access-key": "${secret_values.s3}"})
        sync.source.execute(
            "CREATE TABLE t (id INT PRIMARY KEY, v TEXT) SELECT seq id, seq v FROM seq_1_to_999"
        )
        assert sync.settle() == ["t"]
        sync.source.execute(
            "DELETE FROM t WHERE id < 9; ALTER TABLE t CHANGE v w TEXT; UPDATE t SET w = 'new'"
        )

        assert (sync.settle(), sync.verify()) == ([], [])
        assert sync.target.table("t").location().startswith("s3://")
        assert [path.name for path in sync.target.folder.iterdir()] == ["catalog.db"]
