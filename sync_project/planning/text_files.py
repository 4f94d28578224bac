"""Reads a text file, with errors that name the place."""

import os
from pathlib import Path

from sync_project.model.errors import Place, SyncError

MAX_FILE_SIZE = 1024 * 1024


def display_name(path: Path, root: Path) -> str:
    path = Path(os.path.abspath(path))
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def read_text(path: Path, root: Path) -> str:
    return as_text(read_bytes(path, root), display_name(path, root))


def read_bytes(path: Path, root: Path) -> bytes:
    name = display_name(path, root)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise SyncError(f"Cannot read {name}: {error.strerror}.", "Check its path and permissions.") from None
    _check_size(content, name)
    return content


def _check_size(content: bytes, name: str) -> None:
    if len(content) > MAX_FILE_SIZE:
        cause = f"The file is larger than the limit of {MAX_FILE_SIZE:,} bytes."
        raise SyncError(cause, "Split it into several files.", Place(name, 1, 1))


def as_text(content: bytes, name: str) -> str:
    _check_size(content, name)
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
