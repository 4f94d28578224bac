"""A chunk's bounds are values of the key. They are stored, so those of a hashed key are encrypted."""

import base64
from dataclasses import replace

from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.source import Chunk
from sync_project.model.schema import SourceSchema


class ChunkBounds:
    def __init__(self, mapping: TableMapping, schema: SourceSchema) -> None:
        self._cipher = None
        if schema.has_hashed_key:
            from cryptography.fernet import Fernet

            key = mapping.settings.column_rules.derived_key("chunk bounds")
            self._cipher = Fernet(base64.urlsafe_b64encode(key))

    def to_store(self, chunk: Chunk) -> Chunk:
        return self._changed(chunk, encrypt=True)

    def from_store(self, chunk: Chunk) -> Chunk:
        return self._changed(chunk, encrypt=False)

    def _changed(self, chunk: Chunk, *, encrypt: bool) -> Chunk:
        if self._cipher is None:
            return chunk
        change = self._cipher.encrypt if encrypt else self._cipher.decrypt
        lower, upper = (bound and change(bound.encode()).decode() for bound in (chunk.lower, chunk.upper))
        return replace(chunk, lower=lower, upper=upper)
