"""What Dagster and dbt get to see of tables with column rules or a history."""

from pathlib import Path

import yaml

from sync_project.orchestration import SyncTranslator
from sync_project.orchestration.dbt import sources_yaml
from sync_project.planning import Project
from sync_project_tests.orchestration.observing import execute, failure, key, materializations, specs
from sync_project_tests.orchestration.test_catalogs import cells, launch

SCRIPT = r"""CREATE DATABASE dst.{target} WITH (
  'columns.exclude' = 'staff\.pin', 'columns.hash' = 'staff\.mail', 'columns.hash.salt' = 'pepper',
  'sink.mode' = 'history') AS DATABASE src.{source};"""


def test_dagster_gets_neither_concealed_values_nor_the_salt(project, load, instance):
    source = project.source
    source.execute(
        """CREATE TABLE staff (id INT PRIMARY KEY, name TEXT, pin TEXT, mail TEXT);
           INSERT INTO staff VALUES (1, 'a', 'hunter1', 'hunter2')"""
    )
    project.write("hr", SCRIPT)
    definitions = load()
    form = {"name": "other", "hostname": "127.0.0.1", "port": source.server.port, "username": "cdc"}
    form |= {"default-database": source.name, "password_secret": "src"}
    typed = launch(definitions, instance, "create_mysql_catalog", **form, options={"columns.hash.salt": "x"})
    assert "delete this run" in failure(typed) and not (project.root / "catalogs").exists()
    assert launch(definitions, instance, "create_mysql_catalog", **form).success

    def browse(table="staff"):
        return launch(definitions, instance, "browse_catalog", catalog="other", table=table)

    def preview(table="staff"):
        (event,) = browse(table).get_asset_observation_events()
        return cells(event.asset_observation_data.asset_observation.metadata["preview"])

    masked = [("1", "a", "(hidden)", "(hidden)")]
    assert preview() == masked
    assert execute(definitions, "materialize_hr", instance).success

    asset = key(project, "staff")
    spec, event = specs(definitions)[asset], materializations(instance, asset)[-1]
    assert "row counts include old versions" in spec.description
    assert set(event["dagster/column_lineage"].deps_by_column) == {"id", "name", "mail"}
    folder = Project(project.root)
    (table,) = yaml.safe_load(sources_yaml(folder, folder.scripts(), SyncTranslator()))["sources"][0][
        "tables"
    ]
    for described in (
        {column["name"]: column.get("description") for column in table["columns"]},
        *(
            {c.name: c.description for c in m["dagster/column_schema"].columns}
            for m in (spec.metadata, event)
        ),
    ):
        assert list(described) == ["id", "name", "mail", "_version", "_valid_from", "_valid_to"]
        assert "hash of its source column" in described["mail"] and "current" in described["_valid_to"]

    source.execute("ALTER TABLE staff CHANGE pin code TEXT")
    assert preview() == masked
    assert execute(definitions, "materialize_hr", instance).success
    assert preview() == masked
    source.execute("RENAME TABLE staff TO people")
    assert preview("people") == masked
    project.write("hr", SCRIPT + " not SQL")
    assert "No rows are shown" in failure(browse("people"))

    stored = [*project.root.glob(".sync/discovery/*"), *Path(instance.root_directory).rglob("*.db*")]
    runs = [
        (instance.all_logs(run.run_id), run, instance.get_job_snapshot(run.job_snapshot_id))
        for run in instance.get_runs()
    ]
    everything = repr(runs) + "".join(path.read_text("latin-1") for path in stored)
    assert "(hidden)" in everything and "hunter" not in everything and "pepper" not in everything
