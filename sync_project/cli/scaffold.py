"""`init`: the files of a new project."""

import os
from pathlib import Path

from sync_project.cli.output import say
from sync_project.model.errors import SyncError

TEMPLATES = Path(__file__).with_name("templates")
EXAMPLE = "syncs/shop.sql"


def write_project(directory: Path) -> None:
    names = [EXAMPLE, ".env", ".gitignore", "workspace.yaml", "dagster.yaml"]
    if any(script != directory / EXAMPLE for script in directory.glob("syncs/*.sql")):
        names.remove(EXAMPLE)  # among real syncs it would only be one that fails
    try:
        for folder in ("syncs", "catalogs"):
            (directory / folder).mkdir(parents=True, exist_ok=True)
        for name in names:
            written = _write_new(directory / name, template(name), 0o600 if name == ".env" else 0o666)
            say(f"{'Wrote' if written else 'Kept'} {directory / name}")
        ignored = (directory / ".gitignore").read_bytes().split()
    except OSError as error:
        raise SyncError(
            f"Cannot write {error.filename}: {error.strerror}.", "Choose a folder that you may write to."
        ) from None
    if missing := [line.decode() for line in template(".gitignore").split() if line not in ignored]:
        say(f"\nTo keep passwords, history and data out of Git, add to .gitignore: {' '.join(missing)}")
    say(
        f"\nNext, in {directory.absolute()}: put your MySQL server in syncs/ and its password in .env,\n"
        "then run `sync-project check` and `sync-project up`."
    )


def template(name: str) -> bytes:
    # Stored without a leading dot, so that Git and packaging treat them as ordinary files.
    return (TEMPLATES / name.removeprefix(".")).read_bytes()


def _write_new(path: Path, content: bytes, mode: int) -> bool:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except FileExistsError:
        return False
    with open(descriptor, "wb") as file:
        file.write(content)
    return True
