from pathlib import Path

import dagster as dg

from sync_project.orchestration.sensors import prune
from sync_project_tests.cli.scratch import copy_of


def test_old_runs_of_ours_go_unless_they_hold_the_latest_state(project, load, instance, monkeypatch):
    project.create_tables("t")
    project.write("shop", copy_of("t"))
    definitions = load()
    check = next(iter(definitions.get_repository_def().asset_graph.asset_check_keys))

    def run(job, *events):
        @dg.op
        def report(context):
            for event in events:
                context.log_event(event)

        return dg.job(name=job)(lambda: (report(), None)[1]).execute_in_process(instance=instance).run_id

    def tick():
        sensor = definitions.resolve_sensor_def("prune_sync_runs")
        sensor(dg.build_sensor_context(instance=instance, definitions=definitions))
        return {run.run_id for run in instance.get_runs()}

    table, first, second = (
        dg.AssetMaterialization("t"),
        *(dg.AssetMaterialization("s", partition=p) for p in "ab"),
    )
    checked = dg.AssetCheckEvaluation(asset_key=check.asset_key, check_name=check.name, passed=True)
    outdated = {
        run("follow_shop", table, second),
        run("materialize_shop", table),
        run("verify_shop", checked),
    }
    kept = {
        run("of_a_user"),
        run("follow_shop", first),
        run("follow_shop", dg.AssetObservation("t")),
        run("follow_shop", table),
        run("follow_shop", second),
        run("verify_shop", checked),
        instance.add_run(dg.DagsterRun("follow_shop", status=dg.DagsterRunStatus.STARTED)).run_id,
    }
    files = [Path(instance.event_log_storage.path_for_shard(run_id)) for run_id in outdated]
    assert tick() == kept | outdated
    assert all(file.exists() for file in files)

    monkeypatch.setattr(prune, "KEPT_DAYS", -1)

    assert tick() == kept
    assert not any(file.exists() for file in files)
    assert len(instance.fetch_materializations(dg.AssetKey("t"), 10).records) == 1
