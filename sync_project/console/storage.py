"""Writes a catalog into the project's folder, and its password into `.env`."""

import fcntl
import itertools
import os
import re
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sync_project.frontends.description import CreateCatalog
from sync_project.model.errors import SyncError
from sync_project.planning.environment import parse_env
from sync_project.planning.files import script_files, sql_files
from sync_project.planning.secrets import reference_to, variables_in
from sync_project.planning.text_files import read_text


@contextmanager
def editing(root: Path) -> Iterator[None]:
    """One process at a time changes a project's files."""
    try:
        folder = os.open(root, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)
    except OSError as error:
        raise SyncError(
            f"Cannot write {error.filename or root}: {error.strerror}.", "Check its name and permissions."
        ) from None


def write_catalog(root: Path, statement: CreateCatalog) -> Path:
    (name,) = statement.name.parts
    options = ",\n".join(
        f"  {_text(option.key)} = {_text(option.template or option.value)}" for option in statement.options
    )
    comment = f" COMMENT {_text(statement.comment)}" if statement.comment else ""
    path = root / "catalogs" / f"{name}.sql"
    path.parent.mkdir(exist_ok=True)
    _replace(path, f"CREATE CATALOG `{name}`{comment} WITH (\n{options}\n);\n".encode(), 0o666)
    return path


def write_secret(root: Path, catalog: str, value: str) -> str:
    """Return the secret's name. No variable that is set or referred to changes its value."""
    path = root / ".env"
    text = read_text(path, root) if path.exists() else ""
    saved, referred = parse_env(text), _referred_variables(root)
    stem = re.sub("[^a-z0-9]", "_", catalog.lower())
    for name in itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2))):
        (variable,) = variables_in(reference_to(name))
        free = variable not in saved and variable not in referred
        if (free or saved.get(variable) == value) and os.environ.get(variable, value) == value:
            break
    if variable not in saved:
        text += "\n" * (not text.endswith("\n") and text != "") + f"{variable}={_env_value(value)}\n"
    if parse_env(text) != {**saved, variable: value}:
        raise SyncError("The password cannot be added to .env.", "Check that every quote in it is closed.")
    _require_untracked(root)
    ignore_in_git(root, ".env")
    _replace(path.resolve(), text.encode(), 0o600)
    return name


def ignore_in_git(root: Path, name: str) -> None:
    path = root / ".gitignore"
    content = path.read_bytes() if path.exists() else b""
    if name.encode() not in (line.rstrip().removeprefix(b"/") for line in content.splitlines()):
        with path.open("a") as file:
            file.write("\n" * (not content.endswith(b"\n") and content != b"") + f"{name}\n")


def _require_untracked(root: Path) -> None:
    """.gitignore has no effect on a file that Git already tracks."""
    with suppress(FileNotFoundError):
        if subprocess.run(["git", "ls-files", ".env"], cwd=root, capture_output=True).stdout:
            raise SyncError(
                "Git tracks .env, so the password would be committed.", "Run `git rm --cached .env` first."
            )


def _referred_variables(root: Path) -> set[str]:
    variables = set()
    for path in (*sql_files(root / "catalogs"), *script_files(root / "syncs")):
        with suppress(SyncError):
            variables.update(variables_in(read_text(path, root)))
    return variables


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _env_value(value: str) -> str:
    escaped = value.replace("\\", "\\\\")
    if "\n" in value or "\r" in value:
        return '"' + escaped.replace('"', '\\"').replace("\n", "\\n").replace("\r", "\\r") + '"'
    return "'" + escaped.replace("'", "\\'") + "'"


def _replace(path: Path, content: bytes, mode: int) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
