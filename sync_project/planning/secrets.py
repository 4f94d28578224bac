"""`${secret_values.name}`: the variable SYNC_SECRET_NAME, from the environment or the project's `.env`."""

import io
import os
import re
from functools import cached_property
from pathlib import Path

from sync_project.model.errors import Place, SyncError
from sync_project.planning.files import read_text

_PREFIX = "SYNC_SECRET_"
_REFERENCE = re.compile(r"\$\{\s*secret_values\.([a-z0-9_.-]+)\s*\}", re.IGNORECASE | re.ASCII)
_BROKEN_REFERENCE = re.compile(r"^\$\{.*\}$|[${]\s*secret.?values?\b", re.IGNORECASE)


def variables_in(text: str) -> list[str]:
    return [_variable(match) for match in _REFERENCE.finditer(text)]


def sole_variable(text: str) -> str | None:
    """Returns the variable if `text` is one reference and nothing else."""
    match = _REFERENCE.fullmatch(text)
    return _variable(match) if match else None


def has_broken_reference(text: str) -> bool:
    return _BROKEN_REFERENCE.search(_REFERENCE.sub("x", text)) is not None


def masked(text: str) -> str:
    """Rewrites each reference in a normal form."""
    return _REFERENCE.sub(lambda match: f"${{{_variable(match)}}}", text)


def _variable(reference: re.Match[str]) -> str:
    return _PREFIX + re.sub(r"[.-]", "_", reference[1]).upper()


def parse_env(text: str) -> dict[str, str]:
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    return {name: value for name, value in values.items() if value is not None and "=" not in name}


def reference_to(name: str) -> str:
    return f"${{secret_values.{name}}}"


class Secrets:
    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def _saved(self) -> dict[str, str]:
        path = self._root / ".env"
        if not path.exists() or path.is_dir():  # Some people keep a virtual environment in `.env`.
            return {}
        return parse_env(read_text(path, self._root))

    def export(self) -> None:
        """Puts `.env` into the environment. Variables that are already set keep their values."""
        for name, value in self._saved.items():
            os.environ.setdefault(name, value)

    def lookup(self, variable: str, place: Place) -> str:
        if variable in os.environ:
            return os.environ[variable]
        if variable in self._saved:
            return self._saved[variable]
        remedy = f"Add the line {variable}='...' to .env in the project folder, or set it in the environment."
        if any(name.upper() == variable for name in (*os.environ, *self._saved)):
            remedy = "It is there in another letter case: spell the variable in capitals."
        raise SyncError(f"The secret {variable} is not set.", remedy, place)

    def fill_in(self, text: str, place: Place) -> str:
        return _REFERENCE.sub(lambda match: self.lookup(_variable(match), place), text)
