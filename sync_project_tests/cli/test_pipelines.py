import pytest

from sync_project_tests.cli.scratch import ScratchProject

RULES = r"""  schemaname: public
  sink.lower-case-names: true
transform:
  - source-table: {source}.t\d
    projection: \*, UPPER(body) AS body, __table_name__ AS Origin, __data_event_type__ AS op
    filter: body <> 'TWO'
route:
  - source-table: {source}.t\d
    sink-table: ods.All
"""


@pytest.fixture
def project(tmp_path, mariadb_source, target):
    return ScratchProject(tmp_path / "project", mariadb_source, target)


def test_tables_that_turn_up_later_overwrite_nothing(project):
    project.create_tables("t1", "Plain")
    project.write_pipeline("shop", RULES)
    first = project.run("run", "--once")
    assert first.returncode == 0, first.stderr

    project.create_tables("t2", "plain")
    project.source.execute("UPDATE t1 SET body = IF(id = 1, 'two', 'new'); DELETE FROM plain WHERE id = 1")
    second = project.run("run", "--once")

    assert project.target.execute("SELECT origin, id, body, op FROM ods.all ORDER BY 1, 2") == [
        ("t1", 2, "NEW", "+U"),
        ("t2", 1, "ONE", "+I"),
    ]
    assert second.returncode == 1
    assert "public.plain is already fed from" in second.stdout + second.stderr
    assert project.ids("plain") == [1, 2]


def test_a_rule_that_matches_no_table_is_pointed_out(project):
    project.create_tables("t1")
    project.write_pipeline("shop", RULES.replace("t\\d", "tt\\d", 1))
    for command in (["check"], ["run", "--once"]):
        done = project.run(*command)
        assert done.returncode == 0 and (done.stdout + done.stderr).count("matches none of") == 1


def test_a_filter_that_reads_no_column_holds_for_changes_too(project):
    project.create_tables("t1", "t2")
    rules = "  sink.mode: history\ntransform:\n  - source-table: {source}.t\\d\n    filter: __table_name__ = 't1'\n"
    project.write_pipeline("shop", "  schemaname: public\n" + rules)
    assert project.run("run", "--once").returncode == 0
    project.source.execute("UPDATE t1 SET body = 'new'; UPDATE t2 SET body = 'new'")
    second = project.run("run", "--once")
    assert "opying" not in second.stdout + second.stderr
    assert (project.ids("t1"), project.ids("t2")) == ([1, 1, 2, 2], [])


def test_a_column_that_leaves_the_projection_leaves_the_target(project):
    project.create_tables("t1")
    rules = "  schemaname: public\ntransform:\n  - source-table: {source}.t1\n    projection: id"
    for more in (", body, body AS copy\n", "\n"):
        project.write_pipeline("shop", rules + more)
        assert project.run("run", "--once").returncode == 0
    assert project.target.execute("SELECT * FROM t1 ORDER BY 1") == [(1,), (2,)]
