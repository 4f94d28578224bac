"""What the option models of all connectors share."""

import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationInfo, field_validator, model_validator

from sync_project.connectors.common.option_types import (
    Fingerprints,
    Host,
    Name,
    OptionalFile,
    Timeout,
    whole_number,
)
from sync_project.model.settings import MappingSettings

METADATA_COLUMNS = "catalog.table.metadata-columns"
HASH_SALT = "columns.hash.salt"
_SSH_SECRETS = ("ssh.private-key", "ssh.passphrase", "ssh.password")
SSH_KEYS = ("ssh.hostname", "ssh.port", "ssh.username", "ssh.host-key", "ssh.private-key-file", *_SSH_SECRETS)
ICEBERG_SECRETS = (
    *("credential", "token", "header.authorization", "gcs.oauth2.token"),
    *(f"adls.{key}" for key in ("account-key", "client-secret", "connection-string", "sas-token")),
    *(
        f"{service}.{key}"
        for service in ("client", "glue", "s3")
        for key in ("access-key-id", "secret-access-key", "session-token")
    ),
)
SECRET_KEYS = frozenset({"password", HASH_SALT, *_SSH_SECRETS, *ICEBERG_SECRETS})
_LOGIN_KEYS = frozenset({"username", "password", "ssl-ca", "ssl-cert", "ssl-key", *SSH_KEYS})

MergeRule = Callable[[Any, Any], Any]


def option(key: str, description: str, default: object = ...) -> Any:
    """A field that scripts call `key`. Without a default it is required."""
    return Field(default, validation_alias=key, description=description)


def keep_first(first: object, _second: object) -> object:
    return first


def must_agree(first: object, second: object) -> object:
    if first != second:
        raise ValueError("The values differ.")
    return first


def strictest(*weakest_first: str) -> MergeRule:
    return lambda first, second: max(first, second, key=weakest_first.index)


class CatalogOptions(BaseModel):
    """The options of one catalog as one statement sees them. Build one by field names or by option keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, populate_by_name=True, hide_input_in_errors=True
    )

    has_login: ClassVar[bool] = True
    """An embedded database has none, so scripts cannot give it a user, a password or certificates."""

    address_keys: ClassVar[tuple[str, ...]]
    """The options that tell one server from another."""

    database_keys: ClassVar[tuple[str, ...]]
    """The options that name the database. The first is the catalog's default."""

    tuning_keys: ClassVar[frozenset[str]]
    """The options that mean the same in SET, WITH and a hint."""

    statement_keys: ClassVar[frozenset[str]] = frozenset()
    """The options that make no sense on a catalog."""

    catalog_only_keys: ClassVar[frozenset[str]] = frozenset()
    """The options that count only on the catalog. In a statement they are the other side's."""

    catalog_name_rule: ClassVar[tuple[re.Pattern[str], str] | None] = None
    """What the whole of a catalog's name must match, and the remedy if it does not."""

    merge_rules: ClassVar[Mapping[str, MergeRule]] = {
        "password": must_agree,
        "ssl-ca": must_agree,
        "ssl-cert": must_agree,
        "ssl-key": must_agree,
        "connect.timeout": min,
        **dict.fromkeys(SSH_KEYS, must_agree),
    }
    """For the options of a connection: the value to use when two statements that share it both give one."""

    username: Name = option("username", "The user to log in as.")
    password: SecretStr = option("password", "The user's password, best given as ${secret_values.name}.")
    ssl_ca: OptionalFile = option(
        "ssl-ca",
        "A PEM file of the authorities to trust. With it, 'ssl-mode' defaults to verify-ca.",
        None,
    )
    ssl_cert: OptionalFile = option("ssl-cert", "A PEM file with the client's certificate.", None)
    ssl_key: OptionalFile = option("ssl-key", "A PEM file with the private key of 'ssl-cert'.", None)
    connect_timeout: Timeout = option("connect.timeout", "How long to wait for a connection.", 10.0)

    ssh_hostname: Host | None = option(
        "ssh.hostname", "An SSH bastion through which to reach the server.", None
    )
    ssh_port: Annotated[int, whole_number(1, 65535)] = option("ssh.port", "The bastion's port.", 22)
    ssh_username: Name = option("ssh.username", "The user at the bastion.", "")
    ssh_host_key: Fingerprints = option(
        "ssh.host-key", "The SHA256 fingerprint of the bastion's key, or several with commas.", ""
    )
    ssh_private_key: SecretStr | None = option("ssh.private-key", "The text of the user's key.", None)
    ssh_private_key_file: OptionalFile = option("ssh.private-key-file", "A file with the user's key.", None)
    ssh_passphrase: SecretStr | None = option("ssh.passphrase", "What that key is encrypted with.", None)
    ssh_password: SecretStr | None = option("ssh.password", "The user's password at the bastion.", None)

    @classmethod
    @cache
    def fields_by_key(cls) -> Mapping[str, str]:
        fields = {str(field.validation_alias): name for name, field in cls.model_fields.items()}
        return {key: name for key, name in fields.items() if cls.has_login or key not in _LOGIN_KEYS}

    @classmethod
    def database_in(cls, written: Mapping[str, str]) -> str:
        """From a catalog's options as they are written. Empty if they name none."""
        return written.get(cls.database_keys[0], "").strip()

    @classmethod
    def knows(cls, key: str) -> bool:
        """Whether a statement can give this side the option."""
        return key in cls.fields_by_key() and key not in cls.catalog_only_keys

    @classmethod
    def connection_keys(cls) -> frozenset[str]:
        """The options that only the connector reads. Only these and `SECRET_KEYS` may hold secrets."""
        return frozenset({"username", *cls.address_keys, *cls.merge_rules})

    def value_of(self, key: str) -> Any:
        """What scripts cannot set, such as the database of a file, goes by its attribute's name."""
        return getattr(self, self.fields_by_key().get(key, key))

    @property
    def bastion_keys(self) -> tuple[str, ...]:
        """With `address_keys`, these tell one server from another: private networks reuse host names."""
        return ("ssh.hostname", "ssh.port") if self.ssh_hostname else ()

    def login(self) -> dict[str, Any]:
        """The fields that say how to get in, for a connector that speaks another's protocol."""
        return {
            self.fields_by_key()[key]: self.value_of(key)
            for key in (*_LOGIN_KEYS, "ssl-mode", "connect.timeout")
        }

    @abstractmethod
    def apply_to(self, settings: MappingSettings) -> MappingSettings:
        """`settings` with what these options say about a mapping."""

    def apply_as_source(self, settings: MappingSettings) -> MappingSettings:
        """For a catalog that can be either side, the part of `apply_to` that is about reading."""
        return self.apply_to(settings)

    def apply_as_target(self, settings: MappingSettings) -> MappingSettings:
        """Likewise for writing. It comes second, and leaves the source's settings alone."""
        return self.apply_to(settings)

    def table_properties(self) -> Mapping[str, str]:
        """The `table_property.*` options that are set, by their full keys."""
        return {}

    def check_table_options(self, given: Sequence[str]) -> tuple[str, str] | None:
        """One of these keys that a table may not be made with, and the remedy."""
        return None

    def contradiction(self) -> tuple[str, str] | None:
        """An option that does not go with the others, and the remedy."""
        return None

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return []  # a host or a user name may come from a secret too

    @model_validator(mode="before")
    @classmethod
    def _verify_when_given_an_authority(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.keys() & {"ssl-mode", "ssl_mode"}:
            return given
        return {**given, "ssl-mode": "verify-ca"} if given.get("ssl-ca") or given.get("ssl_ca") else given

    @field_validator("ssl_key")
    @classmethod
    def _key_needs_certificate(cls, key: object, info: ValidationInfo) -> object:
        if key and not info.data.get("ssl_cert"):
            raise ValueError("Give 'ssl-cert' with it.")
        return key
