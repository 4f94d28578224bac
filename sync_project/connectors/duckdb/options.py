"""The options of a `duckdb` catalog."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import BeforeValidator, SecretStr, ValidationInfo

from sync_project.connectors.common.option_types import Name, Switch, Timeout, one_of, whole_number
from sync_project.connectors.common.options import MergeRule, option
from sync_project.connectors.common.target_options import TargetOptions
from sync_project.model.settings import MappingSettings, Mutation, Pace, SinkCapabilities

DUCKDB_CAPABILITIES = SinkCapabilities(atomic=True, makes_tables=True, shares_tables=True)
DUCKDB_SCHEMA = "main"
DUCKDB_SCHEMAS = re.compile(r"_sync|information_schema|pg_catalog", re.IGNORECASE)
_PACE = Pace(save_seconds=60, poll_seconds=1)


def _database_in(path: str | Path) -> str:
    name = Path(path).name.lstrip(".").partition(".")[0]
    return f"{name}_db" if name in ("main", "temp", "system") else name


def _read_path(value: object, info: ValidationInfo) -> Path:
    text = str(value)
    if re.match(r"\w*:", text) or "\0" in text or not _database_in(text):
        raise ValueError("Give the path of a local file, such as 'sink.duckdb'.")
    path = Path((info.context or {}).get("root", ""), os.path.expanduser(text)).absolute()
    real = os.path.realpath(path)
    if "?" in real:  # DuckDB would put its write-ahead log in another place
        raise ValueError("Give a path with no question mark, in the project's folder or its own.")
    if os.path.isdir(real) or DUCKDB_SCHEMAS.fullmatch(_database_in(real)):
        raise ValueError("Give a file that is no folder, and is not named after a reserved schema.")
    return Path(os.path.realpath(path.parent), path.name)


class DuckDbOptions(TargetOptions):
    has_login = False
    address_keys = ("path",)
    database_keys = ("database",)
    tuning_keys = TargetOptions.tuning_keys | {"schemaname", "mutatetype", "ignoredelete"}
    merge_rules: ClassVar[Mapping[str, MergeRule]] = {"connect.timeout": min}

    username: str = option("username", "", "")
    password: SecretStr = option("password", "", SecretStr(""))
    path: Annotated[Path, BeforeValidator(_read_path)] = option(
        "path", "The file, absolute or relative to the project folder. The database is named after it."
    )
    connect_timeout: Timeout = option(
        "connect.timeout", "How long a command waits for the file. A run waits for as long as it takes.", 60.0
    )
    flush_milliseconds: Annotated[int, whole_number(0, 3_600_000)] = option(
        "sink.buffer-flush.interval-ms", "How long changes may gather before they are written.", 2000
    )
    schemaname: Name = option("schemaname", "The schema of tables whose names give none.", DUCKDB_SCHEMA)
    mutation: Annotated[Mutation, one_of(*(each.value for each in Mutation))] = option(
        "mutatetype",
        "insertorreplace also resets a row's other columns; insertorignore ignores updates.",
        Mutation.UPDATE,
    )
    ignore_deletes: Switch = option(
        "ignoredelete", "Whether rows stay through deletes, TRUNCATE and new copies.", False
    )

    @property
    def database(self) -> str:
        return _database_in(self.path)

    @classmethod
    def database_in(cls, written: Mapping[str, str]) -> str:
        return _database_in(written.get("path", "").strip())

    def apply_to(self, settings: MappingSettings) -> MappingSettings:
        settings = replace(super().apply_to(settings), creates_database=not settings.shares_table)
        return replace(settings, mutation=self.mutation, ignore_deletes=self.ignore_deletes, pace=_PACE)
