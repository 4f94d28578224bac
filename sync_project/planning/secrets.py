"""`${secret_values.name}`: the variable SYNC_SECRET_NAME, from the environment or the project's `.env`."""

import re

from sync_project.model.errors import Place
from sync_project.planning.environment import SECRET_PREFIX, Environment, variable_name

_REFERENCE = re.compile(r"\$\{\s*secret_values\.([a-z0-9_.-]+)\s*\}", re.IGNORECASE | re.ASCII)
_BROKEN_REFERENCE = re.compile(r"^\$\{.*\}$|[${]\s*secret.?values?\b|\$\{\s*vars?\b", re.IGNORECASE)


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
    return variable_name(SECRET_PREFIX, reference[1])


def reference_to(name: str) -> str:
    return f"${{secret_values.{name}}}"


class Secrets(Environment):
    def fill_in(self, text: str, place: Place) -> str:
        return _REFERENCE.sub(lambda match: self.lookup(_variable(match), place), text)
