from concurrent.futures import ThreadPoolExecutor

import dagster as dg

from harness.waiting import wait_until
from sync_project_tests.cli.scratch import copy_of
from sync_project_tests.orchestration.observing import execute, failure, key, materializations


def test_materializing_one_table_copies_only_that_table(project, load, instance):
    project.create_tables("a", "b")
    project.write("shop")
    assert execute(load(), "materialize_shop", instance, asset_selection=[key(project, "a")]).success
    assert (project.ids("a"), project.ids("b")) == ([1, 2], None)
    (metadata,) = materializations(instance, key(project, "a"))
    assert (metadata["dagster/row_count"], metadata["altered_values"], metadata["lag_seconds"]) == (2, 0, 0)
    assert [column.name for column in metadata["dagster/column_schema"].columns] == ["id", "body"]
    assert metadata["dagster/column_lineage"].deps_by_column.keys() == {"id", "body"}


def test_awkward_names_each_get_an_asset_that_materializes(project, load, instance):
    names = ["a-b", "a_b", "a b", "a-x20-b", "订单", "a/b", "$x"]
    project.create_tables(*names)
    project.write("my-shop")
    result = execute(load(), "materialize_my_shop", instance)
    events = [event.materialization for event in result.get_asset_materialization_events()]
    assert len({event.asset_key for event in events}) == len(names)
    shown = {event.metadata["dagster/table_name"].value for event in events}
    assert result.success and shown == {f"dst.{project.target.name}.{name}" for name in names}


def test_a_parked_table_fails_the_run_after_the_others_are_reported(project, load, instance):
    project.create_tables("a", "taken")
    project.target.execute("CREATE TABLE taken (id int PRIMARY KEY, body text); INSERT INTO taken VALUES (9)")
    project.write("shop")
    result = execute(load(), "materialize_shop", instance)
    assert "sink.existing-rows" in failure(result)
    assert [event.asset_key for event in result.get_asset_materialization_events()] == [key(project, "a")]


def test_a_following_run_reports_sparingly_and_ends_when_its_script_changes(project, load, instance):
    project.create_tables("a", "b")
    project.write("shop", copy_of("a"))
    definitions, asset = load(), key(project, "a")

    def rows():
        return [metadata["dagster/row_count"] for metadata in materializations(instance, asset)]

    with ThreadPoolExecutor() as threads:
        following = threads.submit(execute, definitions, "follow_shop", instance)
        try:
            wait_until(lambda: rows() == [2])
            project.source.execute("INSERT INTO a VALUES (3, 'three')")
            wait_until(lambda: rows() == [2, 3])
            project.source.execute("ALTER TABLE a ADD COLUMN extra INT")
            wait_until(lambda: rows() == [2, 3, 3])
            assert materializations(instance, asset)[-1]["dagster/column_schema"].columns[-1].name == "extra"
            for number in range(4, 9):
                project.source.execute("INSERT INTO a (id) VALUES (%s)", [number])
                wait_until(lambda number=number: number in project.ids("a"))
        finally:
            project.write("shop", copy_of("a") + copy_of("b"))
        assert following.result(30).success

    assert rows() == [2, 3, 3, 8]
    observations = instance.fetch_observations(asset, limit=10).records
    altered, copied = (record.asset_observation.metadata["event"].value for record in observations)
    assert "extra" in altered and copied == f"New table, copied from src.{project.source.name}.a."


def test_a_following_run_ends_when_the_source_is_quiet(project, load, instance):
    project.create_tables("a")
    project.write("shop")
    config = dg.RunConfig(ops={"stream_shop": {"config": {"idle_seconds": 0.5}}})
    assert execute(load(), "follow_shop", instance, run_config=config).success
    assert project.ids("a") == [1, 2]
