"""A project as a component of a `dg` project."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import dagster as dg
from pydantic import BaseModel

from sync_project.model.errors import SyncError
from sync_project.orchestration.assets.translator import SyncTranslator, TableReference
from sync_project.orchestration.internals import TranslationFn, TranslationFnResolver, component_at
from sync_project.orchestration.loading import load_sync_definitions
from sync_project.planning.scaffold import write_files

COMPONENT_FILE = "defs.yaml"


class _ScaffoldParameters(BaseModel):
    project_dir: str | None = None


class SyncProjectScaffolder(dg.Scaffolder[_ScaffoldParameters]):
    @classmethod
    def get_scaffold_params(cls) -> type[_ScaffoldParameters]:
        return _ScaffoldParameters

    def scaffold(self, request: dg.ScaffoldRequest[_ScaffoldParameters]) -> None:
        """Points at a project that exists, or else makes the component's folder a new one."""
        if given := request.params.project_dir:
            folder = os.path.relpath(Path(given).expanduser(), request.target_path)
            dg.scaffold_component(request, {"project_dir": folder})
        else:
            dg.scaffold_component(request, {"project_dir": "."})
            write_files(request.target_path, ["syncs/shop.sql", ".env", ".gitignore"])


@dg.scaffold_with(SyncProjectScaffolder)
@dataclass
class SyncProjectComponent(dg.Component, dg.Resolvable):
    """Keeps a warehouse equal to MySQL, by the Flink SQL scripts of a sync-project folder.

    `project_dir` holds `syncs/`, and is relative to this component's folder. `translation` sets the key, group,
    owners and more of each table's asset, and can use `table` and `spec`. The other attributes are those of
    `load_sync_definitions`.
    """

    project_dir: str = "."
    name: str = ""
    translation: (
        Annotated[TranslationFn[TableReference], TranslationFnResolver(lambda table: {"table": table})] | None
    ) = None
    resource_prefix: str | None = None
    reload: bool = True
    prune: bool = False

    def get_asset_spec(self, table: TableReference) -> dg.AssetSpec:
        """A subclass may override this, as it would a translator's."""
        spec = SyncTranslator().get_asset_spec(table)
        return self.translation(spec, table) if self.translation else spec

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return load_sync_definitions(
            context.path / Path(self.project_dir).expanduser(),
            name=self.name,
            translator=_ComponentTranslator(self),
            resource_prefix=self.resource_prefix,
            reload=self.reload,
            prune=self.prune,
        )


class _ComponentTranslator(SyncTranslator):
    def __init__(self, component: SyncProjectComponent) -> None:
        self._component = component

    def get_asset_spec(self, table: TableReference) -> dg.AssetSpec:
        return self._component.get_asset_spec(table)


def read_component(folder: Path) -> tuple[Path, SyncTranslator]:
    """Returns its project's folder and its translator. No other component of the `dg` project is built."""
    remedy = "Give the folder of one SyncProjectComponent, and run this in its dg project's environment."
    try:
        component = component_at(folder.resolve())
    except Exception as error:  # Dagster has many kinds of error for a component that it cannot read.
        raise SyncError(f"Cannot load {folder / COMPONENT_FILE}: {error}", remedy) from None
    if not isinstance(component, SyncProjectComponent):
        raise SyncError(f"{folder} holds another kind of component, or several.", remedy)
    return folder / Path(component.project_dir).expanduser(), _ComponentTranslator(component)
