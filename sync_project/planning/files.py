"""Reads a project's files. This is the only module of the planner that knows a front end."""

import os
from collections.abc import Iterator
from pathlib import Path

from sync_project.frontends.description import CreateCatalog, Step
from sync_project.frontends.sql.parser import MAX_SCRIPT_SIZE, parse_script
from sync_project.frontends.sql.pipeline import steps_of
from sync_project.frontends.sql.statements import Statement
from sync_project.model.errors import Place, SyncError


def display_name(path: Path, root: Path) -> str:
    path = Path(os.path.abspath(path))
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def sql_files(folder: Path) -> list[Path]:
    """Leaves out the hidden files that editors and macOS put beside real ones."""
    try:
        paths = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise SyncError(f"Cannot list {folder}: {error.strerror}.", "Check its permissions.") from None
    return [path for path in paths if path.suffix.lower() == ".sql" and not path.name.startswith(".")]


def read_text(path: Path, root: Path) -> str:
    name = display_name(path, root)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SCRIPT_SIZE + 1)
    except OSError as error:
        raise SyncError(f"Cannot read {name}: {error.strerror}.", "Check its path and permissions.") from None
    return as_text(content, name)


def as_text(content: bytes, name: str) -> str:
    if len(content) > MAX_SCRIPT_SIZE:
        cause = f"The file is larger than the limit of {MAX_SCRIPT_SIZE:,} bytes."
        raise SyncError(cause, "Split it into several files.", Place(name, 1, 1))
    try:
        text = content.decode("utf-8-sig")
        if "\0" not in text:
            return text
        before = text.partition("\0")[0]
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode()
    raise SyncError(
        "The file is not UTF-8 text, or holds a NUL. It may be UTF-16 or in a Windows code page.",
        "Save it as UTF-8.",
        Place(name, before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1),
    )


def read_statements(path: Path, root: Path) -> list[Statement]:
    return parse_script(read_text(path, root), display_name(path, root))


def read_pipeline(path: Path, root: Path) -> Iterator[Step]:
    """The front end is chosen here. Every script is SQL so far."""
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
