"""Syncs as Dagster assets, jobs and sensors. docs/python.md describes the names exported here."""

from sync_project.orchestration.assets.translator import SyncTranslator, TableReference
from sync_project.orchestration.component import SyncProjectComponent
from sync_project.orchestration.loading import load_sync_definitions
from sync_project.orchestration.resources import CatalogResource

__all__ = [
    "CatalogResource",
    "SyncProjectComponent",
    "SyncTranslator",
    "TableReference",
    "load_sync_definitions",
]
