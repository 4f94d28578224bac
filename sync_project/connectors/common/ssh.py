"""Reaches a server through the SSH bastion that its catalog names."""

import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sync_project.connectors.common.options import SSH_KEYS, CatalogOptions

if TYPE_CHECKING:
    from sync_project.connectors.common.ssh_tunnel import Tunnel

LOOPBACK = "127.0.0.1"


def bastion_contradiction(options: CatalogOptions, given: Collection[str]) -> tuple[str, str] | None:
    """One of the `given` keys that does not go with the others, and the remedy."""
    if not options.ssh_hostname:
        return next(((key, "Give 'ssh.hostname' with it.") for key in SSH_KEYS if key in given), None)
    if not options.ssh_username:
        return "ssh.hostname", "Give 'ssh.username' with it."
    if not (options.ssh_private_key or options.ssh_private_key_file or options.ssh_password):
        return "ssh.hostname", "Give 'ssh.private-key', 'ssh.private-key-file' or 'ssh.password' with it."
    if options.ssh_private_key and options.ssh_private_key_file:
        return "ssh.private-key-file", "Give it or 'ssh.private-key', not both."
    return None


@contextmanager
def forwarded_port(
    catalog: str, options: CatalogOptions, secrets: Collection[str], host: str, port: int
) -> Iterator[int]:
    """A port on loopback that leads to `host`, for this process alone. Connections outlive the block; it does not.

    libpq cannot be handed an open socket, and uses no TLS on a Unix one.
    """
    with _tunnel(catalog, options, secrets, host, port) as tunnel:
        yield tunnel.local_port


def forwarded_socket(
    catalog: str, options: CatalogOptions, secrets: Collection[str], host: str, port: int
) -> socket.socket:
    with _tunnel(catalog, options, secrets, host, port) as tunnel:
        opened = socket.create_connection((LOOPBACK, tunnel.local_port), options.connect_timeout)
        tunnel.joined.wait(options.connect_timeout)  # Closing the port would reset a connection in its queue.
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return opened


@contextmanager
def _tunnel(
    catalog: str, options: CatalogOptions, secrets: Collection[str], host: str, port: int
) -> Iterator["Tunnel"]:
    from sync_project.connectors.common import ssh_login, ssh_tunnel  # AsyncSSH is slow to import.

    tunnel = ssh_tunnel.Tunnel(options, host, port)
    with ssh_login.explained(catalog, options, secrets, f"{host}:{port}"):
        tunnel.listen(LOOPBACK)
    try:
        yield tunnel
    finally:
        tunnel.stop_listening()
