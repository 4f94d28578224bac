"""Writes the files of a new project."""

import os
from collections.abc import Iterable
from pathlib import Path

TEMPLATES = Path(__file__).with_name("templates")


def write_files(directory: Path, names: Iterable[str]) -> dict[str, bool]:
    """Returns whether each was written. A file that exists is kept."""
    for folder in ("syncs", "catalogs"):
        (directory / folder).mkdir(parents=True, exist_ok=True)
    return {
        name: _write_new(directory / name, template(name), 0o600 if name == ".env" else 0o666)
        for name in names
    }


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
