"""A project's variables and secrets, from the environment or else from its `.env`."""

import io
import os
import re
from functools import cached_property
from pathlib import Path

from sync_project.model.errors import Place, SyncError
from sync_project.planning.text_files import read_text

SECRET_PREFIX = "SYNC_SECRET_"
_VARIABLE_PREFIX = "SYNC_VAR_"
# This marks an exported secret with its project. It is in the environment, so that child processes get it too.
_ORIGIN_PREFIX = "SYNC_ORIGIN_OF_"


def variable_name(prefix: str, name: str) -> str:
    return prefix + re.sub(r"[.-]", "_", name).upper()


def parse_env(text: str) -> dict[str, str]:
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    return {name: value for name, value in values.items() if value is not None and "=" not in name}


class Environment:
    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def _saved(self) -> dict[str, str]:
        path = self._root / ".env"
        if not path.exists() or path.is_dir():  # Some people keep a virtual environment in `.env`.
            return {}
        return parse_env(read_text(path, self._root))

    def export(self) -> None:
        """Puts `.env` into the environment. Variables that are already set keep their values.

        Those of ${vars.name} stay in the file, so that a following run notices when one is edited.
        """
        for name, value in self._saved.items():
            if name not in os.environ and not name.startswith(_VARIABLE_PREFIX):
                os.environ[name] = value
                if name.startswith(SECRET_PREFIX):
                    os.environ[_ORIGIN_PREFIX + name] = str(self._root)

    def is_foreign(self, variable: str) -> bool:
        """Whether the environment's value came from the `.env` of another project."""
        return os.environ.get(_ORIGIN_PREFIX + variable, str(self._root)) != str(self._root)

    def lookup(self, variable: str, place: Place) -> str:
        if variable in os.environ and not self.is_foreign(variable):
            return os.environ[variable]
        if variable in self._saved:
            return self._saved[variable]
        remedy = f"Add the line {variable}='...' to .env in the project folder, or set it in the environment."
        if any(name != variable and name.upper() == variable for name in (*os.environ, *self._saved)):
            remedy = "It is there in another letter case: spell the variable in capitals."
        kind = "secret" if variable.startswith(SECRET_PREFIX) else "variable"
        raise SyncError(f"The {kind} {variable} is not set.", remedy, place)

    def script_variable(self, name: str, place: Place) -> str:
        """The value of ${vars.name}."""
        return self.lookup(variable_name(_VARIABLE_PREFIX, name), place)
