"""A project folder: its scripts, stored catalogs and secrets."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from sync_project.interfaces.plan import SyncPlan
from sync_project.model.errors import Place, SyncError
from sync_project.planning.catalogs import CatalogDeclaration, CatalogScope, read_stored
from sync_project.planning.configuration import Configurer
from sync_project.planning.files import read_pipeline, script_files, sql_files
from sync_project.planning.planner import Planner
from sync_project.planning.resolution import Resolver
from sync_project.planning.suggestions import did_you_mean
from sync_project.planning.text_files import display_name


class Project:
    """Every call reads the files afresh, and raises SyncError for a user's mistake."""

    def __init__(self, root: Path, name: str = "") -> None:
        self.root = Path(os.path.abspath(root))
        self.name = name

    def qualified(self, name: str) -> str:
        """Tells a name apart from the same one in another project of the process."""
        return f"{self.name}_{name}" if self.name else name

    @classmethod
    def locate(cls) -> Self:
        """The project in SYNC_PROJECT_DIR, or else in the working directory."""
        folder = os.path.expanduser(os.environ.get("SYNC_PROJECT_DIR") or ".")
        if not os.path.isdir(folder):
            raise SyncError(
                f"SYNC_PROJECT_DIR is {folder}, which is not a folder.",
                "Point it at a project, or unset it to use the working directory.",
            )
        return cls(Path(folder))

    def scripts(self, names: Sequence[str] = ()) -> list[Path]:
        """Finds scripts by path or by sync name. With no names, returns all that are in the `syncs` folder."""
        syncs = script_files(self.root / "syncs")
        return list(dict.fromkeys(self._script(name, syncs) for name in names)) if names else syncs

    def plan(self, script: Path, overrides: Mapping[str, Mapping[str, str]] = {}) -> SyncPlan:
        """`overrides` replaces, by catalog name and option key, what CREATE CATALOG says."""
        self._require_own_name(script)
        resolver = Resolver(CatalogScope(self.root))
        transfers = list(resolver.resolve(read_pipeline(script, self.root)))
        if not transfers:
            raise SyncError(
                "The script syncs nothing.",
                "Add a CREATE TABLE ... AS TABLE, a CREATE DATABASE ... AS DATABASE or an INSERT INTO ... SELECT.",
                Place(display_name(script, self.root), 1, 1),
            )
        plan = Planner(script.stem, Configurer(self.root, overrides)).plan(transfers, resolver.settings)
        return replace(plan, idle_options=tuple(dict.fromkeys(resolver.idle)))

    def catalogs(self, script: Path) -> list[CatalogDeclaration]:
        """Returns the catalogs that the script reads or writes. No secret needs to be set."""
        transfers = Resolver(CatalogScope(self.root)).resolve(read_pipeline(script, self.root))
        used = [side.catalog for each in transfers for side in each.locations]
        return list({catalog.name: catalog for catalog in used}.values())

    def stored_catalogs(self, on_error: Callable[[SyncError], None]) -> list[CatalogDeclaration]:
        """The errors of broken catalogs are passed to `on_error`."""
        catalogs = []
        for path in sql_files(self.root / "catalogs"):
            try:
                catalogs.append(read_stored(path, self.root))
            except SyncError as error:
                on_error(error)
        return catalogs

    def _require_own_name(self, script: Path) -> None:
        """Two files of one name would be one sync, and take each other's tables."""
        namesakes = [path for path in script_files(self.root / "syncs") if path.stem == script.stem]
        if len(namesakes) > 1 and Path(os.path.abspath(script)) in namesakes:
            raise SyncError(
                f"More than one script is named {script.stem}: {' and '.join(path.name for path in namesakes)}.",
                "Rename or remove one.",
                Place(display_name(script, self.root), 1, 1),
            )

    def _script(self, name: str, syncs: Sequence[Path]) -> Path:
        candidates = [
            *(path for path in syncs if path.stem == name),
            Path(name),
            self.root / name,
            *(path for path in syncs if path.name == name),
        ]
        for path in candidates:
            if os.path.isfile(path):
                return Path(os.path.abspath(path))
        suggestion = did_you_mean(Path(name).stem, [path.stem for path in syncs])
        remedy = f"Give the path of a script, or the name of one in {self.root / 'syncs'}."
        raise SyncError(f"There is no sync or script `{name}`.", f"{suggestion} {remedy}".lstrip())
