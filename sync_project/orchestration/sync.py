"""One script, as the loaded definitions know it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sync_project.interfaces.plan import SyncPlan
from sync_project.model.errors import SyncError
from sync_project.orchestration.discovery import DiscoveryCache
from sync_project.planning import CatalogDeclaration, Project


@dataclass(frozen=True)
class Script:
    path: Path
    plan: SyncPlan
    catalogs: list[CatalogDeclaration]
    cache: DiscoveryCache


class LoadedSync:
    """`identifier` is the name in a form that Dagster takes. `resource_keys` has a key for each catalog."""

    def __init__(
        self, project: Project, script: Script, identifier: str, resource_keys: Mapping[str, str]
    ) -> None:
        self.project, self.script, self.cache = project, script.path, script.cache
        self.name, self.identifier = project.qualified(script.plan.name), identifier
        self.fingerprint, self.schedules = script.plan.fingerprint, script.plan.schedules
        self.resource_keys, self.required_resources = resource_keys, set(resource_keys.values())
        self.tables = script.cache.loaded.tables
        self.materialize_job = f"materialize_{identifier}"
        self.follow_job = f"follow_{identifier}"
        self.help_job = f"help_{identifier}"
        self.verify_job = f"verify_{identifier}"
        self.alarm_job = f"alarm_{identifier}"
        self.loaded_at = time.time()

    def plan(self, resources: object) -> SyncPlan:
        """Plans the script with the options of the resources that a run or a tick was given."""
        overrides = {name: getattr(resources, key).overrides() for name, key in self.resource_keys.items()}
        return self.project.plan(self.script, overrides=overrides)

    def has_changed(self) -> bool:
        """Whether the script is gone or its meaning has changed. A script with an error counts as unchanged."""
        try:
            return self.project.plan(self.script).fingerprint != self.fingerprint
        except SyncError:
            return not self.script.exists()
