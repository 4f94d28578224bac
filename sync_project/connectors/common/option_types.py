"""The kinds of value that options take.

Each reader raises a ValueError that says what to give instead. None repeats the value: it may be a secret.
"""

import ipaddress
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, ValidationInfo

_MOST = 2**31 - 1
_HOST_NAME = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?")
_DURATION = re.compile(r"([0-9]{1,12})\s*([a-z]*)")
_SECONDS = {
    **dict.fromkeys(("", "ms", "milli", "millis", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
}


def read_whole_number(value: object, least: int, most: int) -> int:
    # Stricter than pydantic, which reads '1.000' as 1.
    if not (re.fullmatch(r"[0-9]{1,18}", str(value)) and least <= int(str(value)) <= most):
        raise ValueError(f"Give a whole number from {least} to {most}, in digits only.")
    return int(str(value))


def read_choice(value: object, *choices: str) -> str:
    choice = str(value).lower().replace("_", "-")
    if choice not in choices:
        raise ValueError(f"Give {' or '.join(map(repr, choices))}.")
    return choice


def read_duration(value: object) -> float:
    """Seconds, from Flink's spelling."""
    if isinstance(value, int | float):
        return float(value)
    match = _DURATION.fullmatch(str(value).lower())
    if not match or match[2] not in _SECONDS:
        raise ValueError("Give a whole number and a unit (ms, s, min, h or d), such as '30 s'.")
    return int(match[1]) * _SECONDS[match[2]]


def read_host(value: object) -> str:
    host = str(value)
    if _HOST_NAME.fullmatch(host):
        return host.lower()
    try:
        return str(ipaddress.IPv6Address(host.removeprefix("[").removesuffix("]")))
    except ValueError:
        raise ValueError("Give a host name or an IP address alone, with no scheme or port.") from None


def read_endpoint(value: object, default_port: int, remedy: str) -> str:
    """Returns `host:port`, with an IPv6 address in brackets."""
    with_port = re.fullmatch(r"(\[.*\]|[^:]*):([^:]*)", str(value))
    try:
        host = read_host(with_port[1] if with_port else value)
        port = read_whole_number(with_port[2], 1, 65535) if with_port else default_port
    except ValueError:
        raise ValueError(remedy) from None
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def read_time_zone(value: object) -> str:
    """An IANA name, or an offset spelled as +08:00."""
    text = str(value)
    if offset := re.fullmatch(r"(?i:UTC|GMT)?([+-])(0?[0-9]|1[0-4])(?::?([0-5][0-9]))?", text):
        return f"{offset[1]}{int(offset[2]):02}:{offset[3] or '00'}"

    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(text).key
    except (KeyError, ValueError, OSError):
        names = {name.lower(): name for name in zoneinfo.available_timezones()}
    if text.lower() not in names:
        raise ValueError("Give a zone such as 'Europe/Paris' or 'UTC', or an offset such as '+08:00'.")
    return names[text.lower()]


@dataclass(frozen=True)
class Takes(BeforeValidator):
    """A check that can say what it takes, for the manual."""

    values: str = ""


def whole_number(least: int, most: int = _MOST) -> Takes:
    return Takes(
        lambda value: None if value is None else read_whole_number(value, least, most),
        values=f"{least} to {most}" if most < _MOST else f"{least} or more",
    )


def one_of(*choices: str) -> Takes:
    return Takes(
        lambda value: read_choice(value, *choices), values=", ".join(f"`{each}`" for each in choices)
    )


def _read_timeout(value: object) -> float:
    seconds = read_duration(value)
    if not 0.25 <= seconds <= 3600:
        raise ValueError("Give 250 ms to 1 h, such as '30 s'. A number with no unit counts milliseconds.")
    return seconds


def _read_switch(value: object) -> bool | None:
    return None if value is None else read_choice(value, "true", "false") == "true"


def _read_name(value: object) -> object:
    if value == "":
        raise ValueError("Give a name; it cannot be empty.")
    return value


def _read_file(value: object, info: ValidationInfo) -> Path | None:
    if value is None:
        return None
    path = Path((info.context or {}).get("root", ""), os.path.expanduser(str(value)))
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        raise ValueError("Give the path of a readable file, absolute or relative to the project folder.")
    return path


def _read_fingerprints(value: object) -> str:
    found = [each.rstrip("=") for each in str(value).replace(",", " ").split()]
    if not all(re.fullmatch(r"SHA256:[A-Za-z0-9+/]{43}", each) for each in found):
        raise ValueError(
            "Give only the SHA256:... part of what `ssh-keygen -l` prints, or several with commas."
        )
    return ",".join(found)


Fingerprints = Annotated[str, BeforeValidator(_read_fingerprints)]
Host = Annotated[str, BeforeValidator(read_host)]
Name = Annotated[str, BeforeValidator(_read_name)]
Timeout = Annotated[float, Takes(_read_timeout, values="250 ms to 1 h")]
Switch = Annotated[bool, Takes(_read_switch, values="`true`, `false`")]
OptionalSwitch = Annotated[bool | None, Takes(_read_switch, values="`true`, `false`")]
OptionalFile = Annotated[Path | None, BeforeValidator(_read_file)]
