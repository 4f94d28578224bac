"""Logs in to an SSH bastion, with the catalog's options alone: no agent, and nothing from ~/.ssh."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import asyncssh

from sync_project.connectors.common.masking import masked
from sync_project.connectors.common.options import CatalogOptions
from sync_project.model.errors import SyncError, UnavailableError

# In OpenSSH's order, so that the fingerprint is the one that `ssh` shows.
_HOST_KEY_TYPES = (
    "ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,rsa-sha2-512,rsa-sha2-256"
)
_FAST_CIPHERS_FIRST = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com"


class _UntrustedKeyError(Exception):
    def __init__(self, key: asyncssh.SSHKey) -> None:
        self.key = key


class _HostKeyCheck(asyncssh.SSHClient):
    def __init__(self, fingerprints: str) -> None:
        self._trusted = fingerprints.split(",")
        self.refused: asyncssh.SSHKey | None = None

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.refused = None if key.get_fingerprint() in self._trusted else key
        return self.refused is None


async def log_in(options: CatalogOptions) -> asyncssh.SSHClientConnection:
    check = _HostKeyCheck(options.ssh_host_key)
    try:
        return await asyncssh.connect(
            options.ssh_hostname or "",
            options.ssh_port,
            username=options.ssh_username,
            client_keys=_private_keys(options),
            password=options.ssh_password.get_secret_value() if options.ssh_password else None,
            client_factory=lambda: check,
            known_hosts=([], [], []),  # so `check` decides. None would trust every key.
            server_host_key_algs=_HOST_KEY_TYPES,
            encryption_algs=_FAST_CIPHERS_FIRST,
            compression_algs=["none"],
            config=None,
            agent_path=None,
            gss_host=None,
            x509_trusted_certs=None,
            keepalive_interval=10,
            keepalive_count_max=3,
        )
    except asyncssh.HostKeyNotVerifiable:
        if check.refused is None:
            raise
        raise _UntrustedKeyError(check.refused) from None


@contextmanager
def explained(catalog: str, options: CatalogOptions, secrets: Collection[str], server: str) -> Iterator[None]:
    """Raises our own errors, by whether a retry can help."""
    bastion = f"SSH bastion of catalog {catalog}"
    try:
        yield
    except _UntrustedKeyError as error:
        kind = error.key.get_algorithm().removeprefix("ssh-").partition("-")[0]
        shown = f"the {kind} key {error.key.get_fingerprint()}"
        compare = f"Compare it with `ssh-keygen -lf /etc/ssh/ssh_host_{kind}_key.pub` on the bastion."
        remedy = f"{compare} If they agree, give it as 'ssh.host-key'."
        if not options.ssh_host_key:
            raise SyncError(f"The {bastion} is not trusted yet. It shows {shown}.", remedy) from None
        raise SyncError(
            f"The {bastion} shows {shown}, which is not in 'ssh.host-key'. "
            "Its key has changed, or another machine is answering.",
            remedy,
        ) from None
    except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError):
        raise SyncError(
            f"The private key for the {bastion} cannot be read.",
            "Give the whole private key in OpenSSH's or PEM format, and 'ssh.passphrase' if it is encrypted.",
        ) from None
    except asyncssh.PermissionDenied:
        raise SyncError(
            f"The {bastion} refused the log-in.",
            "Check 'ssh.username', and the private key or 'ssh.password'.",
        ) from None
    except asyncssh.ChannelOpenError as error:
        cause = f"The {bastion} cannot reach {masked(f'{server}: {error.reason}', secrets)}."
        if error.code == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED:
            raise SyncError(cause, "Allow that in the bastion's AllowTcpForwarding and PermitOpen.") from None
        raise UnavailableError(cause, "Give the server's address as the bastion sees it.") from None
    except (asyncssh.Error, OSError, ValueError) as error:
        detail = masked(str(error), secrets).rstrip(".") or "No answer came in time"
        lasting = isinstance(error, ValueError | asyncssh.KeyExchangeFailed | asyncssh.HostKeyNotVerifiable)
        raise (SyncError if lasting else UnavailableError)(
            f"Cannot connect through the {bastion}: {detail}.",
            "Check 'ssh.hostname' and 'ssh.port', and that the bastion can reach the server.",
        ) from None


def _private_keys(options: CatalogOptions) -> list[asyncssh.SSHKey] | None:
    passphrase = options.ssh_passphrase.get_secret_value() if options.ssh_passphrase else None
    if options.ssh_private_key_file:
        text = options.ssh_private_key_file.read_text(encoding="utf-8-sig", errors="replace")
    elif options.ssh_private_key:
        text = options.ssh_private_key.get_secret_value()
    else:
        return None
    # A key that is pasted into a script is often indented, and one in a variable may have \n for its line ends.
    lines = text.replace("\\n", "\n").splitlines()
    return [asyncssh.import_private_key("\n".join(map(str.strip, lines)).encode(), passphrase)]
