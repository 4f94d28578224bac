"""Definitions that make a script or a catalog which cannot be loaded show as failed."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import dagster as dg

from sync_project.model.errors import SyncError
from sync_project.operations.health_report import Check
from sync_project.orchestration.discovery import Label
from sync_project.orchestration.names import as_markdown, asset_key, digest

_CONSEQUENCE = (
    "A run that was already following goes on by the earlier text until the source is quiet. "
    "No other starts until this is mended."
)


def broken_script(
    path: Path,
    name: str,
    identifier: str,
    error: SyncError,
    checked: Iterable[Label] = (),
    on_tick: Callable[[], None] = lambda: None,
) -> dg.Definitions:
    """`checked` are its tables that still have checks. Nothing watches their lag now, so that one fails."""
    message = as_markdown(f"{error} {_CONSEQUENCE}")
    unknown = [
        dg.AssetCheckEvaluation(asset_key(label), Check.LAG.value, passed=False, description=message)
        for label in checked
    ]
    spec = dg.AssetSpec(asset_key(["broken_scripts", name]), description=message, group_name="broken_scripts")
    return _failing(path, spec, identifier, error, unknown, on_tick, _CONSEQUENCE)


def broken_catalog(path: Path, name: str, identifier: str, error: SyncError) -> dg.Definitions:
    key = asset_key(["broken_catalogs", name])
    spec = dg.AssetSpec(key, description=as_markdown(str(error)), group_name="broken_catalogs")
    return _failing(path, spec, f"catalog_{identifier}_{digest(name)}", error, [], lambda: None)


def _failing(
    path: Path,
    spec: dg.AssetSpec,
    identifier: str,
    error: SyncError,
    checks: list[dg.AssetCheckEvaluation],
    on_tick: Callable[[], None],
    consequence: str = "",
) -> dg.Definitions:
    """Only a failed run turns an asset red, so the sensor starts one for each mistake. Its later ticks fail."""
    mistake_id = digest(f"{error} {_edited_at(path)}")

    @dg.multi_asset(name=f"report_mistake_in_{identifier}", specs=[spec])
    def mistake() -> None:
        raise dg.Failure(str(error), allow_retries=False)

    job = dg.define_asset_job(f"materialize_{identifier}", [mistake], description=spec.description)

    @dg.sensor(
        name=f"watch_{identifier}",
        description=f"{error} {consequence}".strip(),  # A sensor's page does not render Markdown.
        job=job,
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        on_tick()
        if context.cursor == mistake_id:
            raise dg.Failure(str(error))
        return dg.SensorResult([dg.RunRequest()], cursor=mistake_id, asset_events=[*checks])

    return dg.Definitions(assets=[mistake], jobs=[job], sensors=[watch])


def _edited_at(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return 0
