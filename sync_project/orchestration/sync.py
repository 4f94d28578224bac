"""One script, as the loaded definitions know it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sync_project.interfaces.plan import SyncPlan
from sync_project.model.errors import SyncError
from sync_project.orchestration.discovery import DiscoveryCache, KnownTable
from sync_project.planning import Project


@dataclass(frozen=True)
class LoadedSync:
    """`identifier` is the name in a form that Dagster takes. `resource_keys` has a key for each catalog."""

    project: Project
    script: Path
    identifier: str
    fingerprint: str
    resource_keys: Mapping[str, str]
    cache: DiscoveryCache
    loaded_at: float = field(default_factory=time.time)

    @property
    def name(self) -> str:
        return self.script.stem

    @property
    def materialize_job(self) -> str:
        return f"materialize_{self.identifier}"

    @property
    def follow_job(self) -> str:
        return f"follow_{self.identifier}"

    @property
    def verify_job(self) -> str:
        return f"verify_{self.identifier}"

    @property
    def required_resources(self) -> set[str]:
        return set(self.resource_keys.values())

    @property
    def tables(self) -> list[KnownTable]:
        return self.cache.loaded.tables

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
