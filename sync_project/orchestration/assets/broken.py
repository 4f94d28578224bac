"""Placeholder definitions that make a sync which cannot be loaded visible in Dagster."""

from collections.abc import Callable

import dagster as dg

from sync_project.model.errors import SyncError
from sync_project.orchestration.names import as_markdown, asset_key

GROUP = "broken_scripts"


def broken_definitions(
    name: str, identifier: str, error: SyncError, on_tick: Callable[[], None] = lambda: None
) -> dg.Definitions:
    """Returns an asset that shows the error, and a job and a sensor that fail with it."""

    @dg.multi_asset(
        name=f"catch_up_{identifier}",
        specs=[dg.AssetSpec(asset_key([GROUP, name]), description=as_markdown(str(error)), group_name=GROUP)],
    )
    def mistake() -> None:
        raise dg.Failure(str(error))

    @dg.sensor(
        name=f"watch_{identifier}",
        description=as_markdown(f"This sync is not running. {error}"),
        minimum_interval_seconds=60,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def watch() -> None:
        on_tick()
        raise dg.Failure(str(error))

    job = dg.define_asset_job(f"materialize_{identifier}", [mistake], description=as_markdown(str(error)))
    return dg.Definitions(assets=[mistake], jobs=[job], sensors=[watch])
