"""Reads a project's files. This is the only module of the planner that knows a front end."""

from collections.abc import Collection, Iterator
from pathlib import Path

from sync_project.frontends.description import CreateCatalog, Step
from sync_project.frontends.sql.parser import parse_script
from sync_project.frontends.sql.pipeline import steps_of
from sync_project.frontends.sql.statements import Statement
from sync_project.model.errors import Place, SyncError
from sync_project.planning.environment import Environment
from sync_project.planning.text_files import display_name, read_bytes, read_text

_PIPELINE_SUFFIXES = (".yaml", ".yml")
SCRIPT_SUFFIXES = (".sql", *_PIPELINE_SUFFIXES)


def sql_files(folder: Path) -> list[Path]:
    return _files(folder, (".sql",))


def script_files(folder: Path) -> list[Path]:
    return _files(folder, SCRIPT_SUFFIXES)


def _files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Leaves out the hidden files that editors and macOS put beside real ones."""
    try:
        paths = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise SyncError(f"Cannot list {folder}: {error.strerror}.", "Check its permissions.") from None
    return [path for path in paths if path.suffix.lower() in suffixes and not path.name.startswith(".")]


def read_statements(path: Path, root: Path) -> list[Statement]:
    return parse_script(read_text(path, root), display_name(path, root), Environment(root).script_variable)


def read_pipeline(path: Path, root: Path) -> Iterator[Step]:
    """The front end is chosen here."""
    if path.suffix.lower() in _PIPELINE_SUFFIXES:
        from sync_project.frontends.yaml.pipeline import parse_pipeline

        variables = Environment(root).script_variable
        return parse_pipeline(read_bytes(path, root), display_name(path, root), path.stem, variables)
    return steps_of(read_statements(path, root))


def read_catalog(path: Path, root: Path) -> CreateCatalog:
    statements = read_statements(path, root)
    if len(statements) == 1 and isinstance(statements[0], CreateCatalog):
        return statements[0]
    stray = [s for index, s in enumerate(statements) if index or not isinstance(s, CreateCatalog)]
    raise SyncError(
        "A file in the catalogs folder must hold one CREATE CATALOG and nothing else.",
        "Give each catalog its own file, and put other statements in the syncs folder.",
        stray[0].place if stray else Place(display_name(path, root), 1, 1),
    )
