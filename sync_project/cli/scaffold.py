"""`init`: the files of a new project."""

from pathlib import Path

from sync_project.cli.output import say
from sync_project.model.errors import SyncError
from sync_project.planning.files import script_files
from sync_project.planning.scaffold import template, write_files

EXAMPLE = "syncs/shop.sql"


def write_project(directory: Path) -> None:
    names = [EXAMPLE, ".env", ".gitignore", "workspace.yaml", "dagster.yaml"]
    if any(script != directory / EXAMPLE for script in script_files(directory / "syncs")):
        names.remove(EXAMPLE)  # among real syncs it would only be one that fails
    try:
        for name, written in write_files(directory, names).items():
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
