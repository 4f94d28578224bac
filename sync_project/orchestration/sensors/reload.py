"""Reloading the code location when scripts, catalogs, secrets or tables have changed."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import dagster as dg

from sync_project.orchestration import internals
from sync_project.orchestration.background import in_background
from sync_project.orchestration.discovery import DiscoveryCache
from sync_project.orchestration.sensors.watch import EVERY_ROUND
from sync_project.planning import Project
from sync_project.planning.files import SCRIPT_SUFFIXES

RELOAD_SECONDS = 120

FileStamps = dict[Path, tuple[int, int]]


def file_stamps(root: Path) -> FileStamps:
    stamps = {}
    for path in [root / ".env", *root.glob("syncs/*"), *root.glob("catalogs/*")]:
        if path.name == ".env" or (path.suffix.lower() in SCRIPT_SUFFIXES and not path.name.startswith(".")):
            with suppress(OSError):
                stat = path.stat()
                stamps[path] = (stat.st_mtime_ns, stat.st_size)
    return stamps


def reload_sensor(
    project: Project, loaded: FileStamps, caches: Sequence[DiscoveryCache]
) -> dg.SensorDefinition:
    asked_at = -math.inf

    @dg.sensor(
        name=project.qualified("reload_definitions"),
        description="Reloads the definitions when a script, a catalog, a secret or a source's tables change.",
        minimum_interval_seconds=EVERY_ROUND,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def reload_definitions(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        nonlocal asked_at
        if file_stamps(project.root) == loaded and not any(cache.changed for cache in caches):
            return dg.SkipReason("The definitions are current.")
        if (reload := internals.code_reloader(context, RELOAD_SECONDS)) is None:
            return dg.SkipReason("The definitions are out of date. Reload the code location.")
        if time.monotonic() - asked_at > RELOAD_SECONDS:
            asked_at = time.monotonic()
            # The reload ends this very process, so the tick must not wait for it.
            in_background(reload)
        return dg.SkipReason("The definitions are out of date. The code server was asked to reload them.")

    return reload_definitions
