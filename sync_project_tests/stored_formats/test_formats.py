"""What a release stored is followed on from, with no new copy."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from harness.databases import MySqlDatabase
from sync_project.model.settings import Startup
from sync_project_tests.contract.driving import SinkSync
from sync_project_tests.contract.sinks import SINKS
from sync_project_tests.stored_formats import samples

SAMPLES = sorted(Path(__file__).parent.glob("format_*/*.json"))


@pytest.fixture(params=SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def restored(request, tmp_path, mariadb_server):
    sample, kind = json.loads(request.param.read_text()), request.param.stem
    with (
        MySqlDatabase(mariadb_server, samples.SOURCE_NAME) as source,
        SINKS[kind](request, name=samples.TARGET_NAME) as sink,
    ):
        source.execute(f"{samples.SOURCE}; {samples.LATER}")
        sync = SinkSync(tmp_path, source, sink).write(samples.SCRIPTS[kind])
        with closing(sync.plan.sources[0].connect()) as server:
            assert server.load_position(sample["position"]).point.offset > 4
            now = server.start_position(Startup()).dump()
        for statement in sample["statements"]:
            sink.execute(statement.replace(sample["position"], now))
        yield sync


def test_a_stored_format_opens_whole(restored):
    sync, script = restored, restored.path.read_text()
    sync.source.execute(
        """DELETE FROM parent WHERE id = 1; UPDATE parent SET n = 0 WHERE id = 4;
           INSERT INTO u1 VALUES (1); ALTER TABLE soft ADD x INT"""
    )

    assert sync.once() == []
    assert sync.verify() == []
    if samples.INSERT in script:
        assert sync.rows("few", "id") == [(-1,), (2,)]
    if samples.MIRRORS in script:
        assert sync.rows("parent", "id gone") == [(2, 9), (3, 9), (4, None)]
        assert sync.rows("child", "id") == [(2,)]
        assert sync.rows("soft", "id twice") == [(1, 2), (2, 4)]
        assert sync.rows("merged", "_table_name") == [("u1",), ("u2",)]
        assert sum(status.altered_values for status in sync.statuses) == 1
