"""The limit on DuckDB's memory, and what a transaction keeps."""

import pyarrow as pa

from sync_project.connectors.duckdb import file
from sync_project.connectors.duckdb.client import Session
from sync_project.connectors.duckdb.options import DuckDbOptions


def test_work_that_needs_more_than_the_limit_gets_it(sync, monkeypatch):
    monkeypatch.setattr(file, "_MEMORY_BYTES", limit := 4 << 20)
    columns = ", ".join(f"c{n} TINYTEXT" for n in range(100))
    sync.source.execute(
        f"""CREATE TABLE t (id INT PRIMARY KEY, {columns});
            INSERT INTO t (id, c1) SELECT seq, MD5(seq) FROM seq_1_to_5000"""
    )
    sync.once()

    assert file.shared_file(sync.target.path).memory_bytes > limit
    assert sync.verify() == []
    assert sync.target.execute("SHOW TABLES") == [("t",)]


def test_a_transaction_does_not_keep_the_rows_that_it_has_written(tmp_path):
    session = Session("local", DuckDbOptions.model_validate({"path": tmp_path / "sink.duckdb"}), ())
    session.create_file()
    before = pa.total_allocated_bytes()
    with session.transaction():
        for _ in range(10):
            session.register("incoming", pa.table({"n": pa.arange(0, 1 << 17)}))
            assert session.rows("SELECT count(*) FROM incoming") == [(1 << 17,)]
        assert pa.total_allocated_bytes() - before < 3 << 20
