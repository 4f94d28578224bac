from harness.servers import HOST
from sync_project_tests.cli.scratch import ScratchProject

PIPELINE = """
source:
  type: mysql
  hostname: {host}
  port: {source.server.port}
  username: cdc
  password: ${{secret_values.src}}
  tables: {source.name}.\\.*
sink:
  type: starrocks
  jdbc-url: jdbc:mysql://{catalog[endpoint]}
  load-url: {catalog[load-url]}
  username: root
  password: ""
  table.create.num-buckets: 2
  table.create.properties.replication_num: 1
route:
  - source-table: {source.name}.t\\.*
    sink-table: ods.t
"""


def test_a_pipeline_makes_and_fills_two_databases(tmp_path, mariadb_source, sink):
    project = ScratchProject(tmp_path, mariadb_source, None)
    project.create_tables("t1", "t2", "u")
    text = PIPELINE.format(host=HOST, source=mariadb_source, catalog=sink.catalog)
    (tmp_path / "syncs" / "shop.yml").write_text(text)

    result = project.run("run", "--once")

    assert result.returncode == 0, result.stderr
    assert sink.double.execute("SELECT count(*) FROM t", database="ods") == [(4,)]
    assert sink.double.execute("SELECT count(*) FROM u", database=mariadb_source.name) == [(2,)]
