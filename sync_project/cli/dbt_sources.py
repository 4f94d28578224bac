"""`dbt-sources`: the synced tables as a dbt sources file."""

import pkgutil
import sys
from pathlib import Path

from sync_project.cli.output import say
from sync_project.model.errors import SyncError
from sync_project.orchestration import SyncTranslator
from sync_project.orchestration.component import COMPONENT_FILE, read_component
from sync_project.orchestration.dbt import sources_yaml, write_sources
from sync_project.planning import Project


def export_sources(
    names: list[str],
    output: Path | None,
    component: Path | None,
    translator_name: str | None,
    source_name: str = "",
) -> None:
    project, translator = Project.locate(), SyncTranslator()
    if translator_name:
        translator = _imported(translator_name)
    elif component or (project.root / COMPONENT_FILE).exists():
        folder, translator = read_component(component or project.root)
        project = Project(folder)
    if not (scripts := project.scripts(names)):
        raise SyncError(
            f"There is no script in {project.root / 'syncs'}.",
            "Go to a project's folder, or give --component.",
        )
    text = sources_yaml(project, scripts, translator, source_name)
    if output:
        write_sources(output, text)
    say(f"Wrote {output}" if output else text.rstrip("\n"))


def _imported(name: str) -> SyncTranslator:
    remedy = "Give module:name, where name is a subclass of SyncTranslator or an instance of one."
    sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(name)
        translator = found() if isinstance(found, type) else found
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise SyncError(f"Cannot load the translator {name}: {error}.", remedy) from None
    if not isinstance(translator, SyncTranslator):
        raise SyncError(f"{name} is not a translator.", remedy)
    return translator
