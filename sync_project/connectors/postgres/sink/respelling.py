"""The text that PostgreSQL gives back, for the types that do not keep text as it was written."""

import ipaddress
import socket
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc


def _uuids(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    digits = pc.replace_substring_regex(pc.ascii_lower(texts), "[-{}]", "")
    return pc.replace_substring_regex(digits, "^(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-")


def _hardware_addresses(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    digits = pc.replace_substring_regex(pc.ascii_lower(texts), "[-:.]", "")
    return pc.ascii_rtrim(pc.replace_substring_regex(digits, "(..)", r"\1:"), ":")


def _network_address(text: str) -> str:
    try:
        found = ipaddress.ip_interface(text)
    except ValueError:
        return text
    # Like PostgreSQL, the C library ends an address that maps IPv4 with its four numbers.
    family = socket.AF_INET if found.version == 4 else socket.AF_INET6
    return f"{socket.inet_ntop(family, found.packed)}/{found.network.prefixlen}"


def _network_addresses(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([[text and _network_address(text) for text in texts.to_pylist()]], texts.type)


RESPELLINGS: dict[str, Callable[[pa.ChunkedArray], pa.ChunkedArray]] = {
    "uuid": _uuids,
    "character": lambda texts: pc.ascii_rtrim(texts, " "),
    "macaddr": _hardware_addresses,
    **dict.fromkeys(("inet", "cidr"), _network_addresses),
}
