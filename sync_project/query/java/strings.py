"""Flink's functions of text that rest on Java's strings, which count in units of UTF-16."""

import base64
import codecs
import hashlib
import re
from urllib.parse import quote_plus, unquote_plus

_LONGEST = 1 << 28
_CHARSETS = {"utf-8", "ascii", "iso8859-1", "utf-16", "utf-16-be", "utf-16-le", "gbk", "gb2312", "gb18030"}
_URL = re.compile(
    r"(?is)(?P<PROTOCOL>https?|ftp|file|mailto):"
    r"(?://(?P<AUTHORITY>(?:(?P<USERINFO>[^/?#@]*)@)?(?P<HOST>\[[^/?#\]]*\]|[^/?#:@]*)(?::\d*)?)(?=[/?#]|\Z)|(?!//))"
    r"(?P<FILE>(?P<PATH>[^?#]*)(?:\?(?P<QUERY>[^#]*))?)(?:#(?P<REF>.*))?"
)


def _units(text: str) -> bytes:
    return text.encode("utf-16-be")


def _text(units: bytes) -> str:
    """Half of a surrogate pair becomes a question mark."""
    return units.decode("utf-16-be", "surrogatepass").encode(errors="replace").decode()


def upper(text: str) -> str:
    return text.upper()


def lower(text: str) -> str:
    return text.lower()


def pad(text: str, length: int, padding: str, on_left: bool) -> str | None:
    if length < 0 or not padding:
        return None
    if length > _LONGEST:
        raise ValueError(f"a text of {length:,} characters is too long to build")
    kept = _units(text)[: 2 * length]
    filling = (_units(padding) * (length // len(padding) + 1))[: 2 * length - len(kept)]
    return _text(filling + kept if on_left else kept + filling)


def overlay(text: str, new: str, start: int, length: int) -> str:
    """Flink drops the rest of the text if the length is not positive."""
    units = _units(text)
    if not 0 < start <= len(units) // 2:
        return text
    rest = units[2 * (start - 1 + length) :] if length > 0 else b""
    return _text(units[: 2 * (start - 1)] + _units(new) + rest)


def unit_count(text: str) -> int:
    return len(_units(text)) // 2


def replace(text: str, old: str, new: str) -> str:
    return text.replace(old, new)


def occurrence(text: str, part: str, start: int, nth: int) -> int:
    """A negative start searches backwards from the end."""
    if nth <= 0:
        raise ValueError("the occurrence that INSTR looks for must be positive")
    if start < 0:
        found = occurrence(text[::-1], part[::-1], -start, nth)
        return found and len(text) + 2 - found - len(part)
    if not start or not part:
        return int(start > 0)
    for _ in range(nth):
        if not (start := text.find(part, start - 1) + 2) - 1:
            return 0
    return start - 1


def hash_code(text: str) -> int:
    code, units = 0, _units(text)
    for high, low in zip(units[::2], units[1::2], strict=True):
        code = (31 * code + 256 * high + low) % 2**32
    return code if code < 2**31 else -code if code == 2**31 else 2**32 - code


def sha2(data: bytes, bits: int) -> str:
    if bits not in (224, 256, 384, 512):
        raise ValueError(f"the length of SHA2 must be 224, 256, 384 or 512, not {bits}")
    return hashlib.new(f"sha{bits}", data).hexdigest()


def from_base64(text: str) -> bytes:
    """The padding may be left out."""
    if not re.fullmatch(r"(?:[\w+/]{4})*+(?:[\w+/]{2}(?:==)?|[\w+/]{3}=?)?", text, re.ASCII) or "_" in text:
        raise ValueError(f"the text {text!r:.80} is no Base64")
    return base64.b64decode(text + "==")


def charset(name: str) -> str:
    try:
        if (known := codecs.lookup(name).name) in _CHARSETS:
            return known
    except LookupError:
        pass
    raise ValueError(f"the character set {name!r:.40} is not supported")


def encode(text: str, name: str) -> bytes:
    if charset(name) == "utf-16":
        return _units(text and "\ufeff" + text)
    return text.encode(charset(name), "replace")


def decode(data: bytes, name: str) -> str:
    unmarked = charset(name) == "utf-16" and not data.startswith((b"\xfe\xff", b"\xff\xfe"))
    return data.decode("utf-16-be" if unmarked else charset(name), "replace")


def url_part(url: str, part: str) -> str | None:
    """Java knows only a few protocols."""
    found = _URL.fullmatch(url.strip(" \t\r\n"))
    if not found or part not in _URL.groupindex:
        return None
    return (
        found[part].lower() if part == "PROTOCOL" else (found[part] or "") if part == "HOST" else found[part]
    )


def url_parameter(url: str, part: str, key: str) -> str | None:
    query = url_part(url, part) if part == "QUERY" else None
    found = re.search(f"(?:&|^){re.escape(key)}=([^&]*)", query or "")
    return found[1] if found else None


def url_encode(text: str) -> str:
    return quote_plus(text, safe="*").replace("~", "%7E")


def url_decode(text: str) -> str | None:
    return None if re.search("%(?![0-9A-Fa-f]{2})", text) else unquote_plus(text)
