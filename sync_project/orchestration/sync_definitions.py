"""All that Dagster shows for one script."""

import dagster as dg

from sync_project.interfaces.plan import Schedules
from sync_project.orchestration.assets import synced_assets
from sync_project.orchestration.graph import Graph
from sync_project.orchestration.health_checks import health_definitions
from sync_project.orchestration.jobs import follow_job, materialize_job
from sync_project.orchestration.schedules import schedule_definitions
from sync_project.orchestration.sensors import watch_sensor
from sync_project.orchestration.sync import LoadedSync
from sync_project.orchestration.verifying import verify_definitions


def sync_definitions(sync: LoadedSync, schedules: Schedules, graph: Graph) -> dg.Definitions:
    assets = synced_assets(sync, graph)
    follow = follow_job(sync)
    work = dg.Definitions(
        assets=assets,
        jobs=[materialize_job(sync, assets, graph), follow],
        sensors=[watch_sensor(sync, follow)],
    )
    return dg.Definitions.merge(
        work,
        health_definitions(sync, graph),
        verify_definitions(sync, graph),
        schedule_definitions(sync, schedules),
    )
