"""Character sets: their names, their sizes, and which text they hold unchanged."""

import re
from typing import NamedTuple

from sync_project.connectors.mysql.ddl.dialect import Dialect
from sync_project.connectors.mysql.ddl.errors import NotReplayableError

_SINGLE_BYTE = (
    *(
        "armscii8",
        "ascii",
        "binary",
        "cp1250",
        "cp1251",
        "cp1256",
        "cp1257",
        "cp850",
        "cp852",
        "cp866",
        "dec8",
    ),
    *(
        "geostd8",
        "greek",
        "hebrew",
        "hp8",
        "keybcs2",
        "koi8r",
        "koi8u",
        "latin1",
        "latin2",
        "latin5",
        "latin7",
    ),
    *("macce", "macroman", "swe7", "tis620"),
)
BYTES_PER_CHARACTER = {
    **dict.fromkeys(_SINGLE_BYTE, 1),
    **dict.fromkeys(("big5", "cp932", "euckr", "gb2312", "gbk", "sjis", "ucs2"), 2),
    **dict.fromkeys(("eucjpms", "ujis", "utf8mb3"), 3),
    **dict.fromkeys(("gb18030", "utf16", "utf16le", "utf32", "utf8mb4"), 4),
}
UTF8 = ("utf8mb3", "utf8mb4")
_ALL_UNICODE = ("utf16", "utf16le", "utf32", "utf8mb4")
# Python's tables differ from MySQL's in punctuation, so they are trusted for letters alone.
_LETTER_CODECS = {
    "gbk": "gbk",
    "gb2312": "gb2312",
    "cp1250": "cp1250",
    "cp1251": "cp1251",
    "latin2": "latin2",
}
_LATIN1 = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
_SURROGATE = re.compile("[\ud800-\udfff]")
_BEYOND_UTF8MB3 = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")


class Encoding(NamedTuple):
    charset: str
    collation: str


def normalize(name: str) -> str:
    """The name of a character set or collation, with utf8 spelled utf8mb3."""
    return "utf8mb3" + name[4:] if name == "utf8" or name.startswith("utf8_") else name


def resolve(charset: str, collation: str, inherited: Encoding, dialect: Dialect) -> Encoding:
    """Fills in the character set or collation that a column or table does not give."""
    if collation.startswith("uca1400_"):  # MariaDB lets these go with any Unicode character set.
        collation = f"{charset or inherited.charset}_{collation}"
    if not charset and not collation:
        return inherited
    if "default" in (charset, collation):
        raise NotReplayableError("a character set or collation given as DEFAULT")
    charset = charset or collation.partition("_")[0]
    if not collation:
        defaults = {normalize(name): default for name, default in dialect.collations.items()}
        collation = "binary" if charset == "binary" else normalize(defaults.get(charset, ""))
    return Encoding(charset, collation)


def holds(charset: str, text: str) -> bool:
    """Whether the text is sure to come out of that character set as it went in."""
    if text.isascii():
        return charset != "swe7"
    if charset in _ALL_UNICODE:
        return not _SURROGATE.search(text)
    if charset in ("utf8mb3", "ucs2"):
        return not _BEYOND_UTF8MB3.search(text)
    if charset == "latin1":
        return set(text) <= set(_LATIN1)
    codec = _LETTER_CODECS.get(charset)
    return codec is not None and all(
        letter.isascii() or (letter.isalpha() and letter.encode(codec, "ignore")) for letter in set(text)
    )


def printed_exactly(charset: str, text: str) -> bool:
    """SHOW CREATE TABLE passes through utf8mb3, and prints a question mark for what that lacks."""
    if _SURROGATE.search(text):
        return False
    return "?" not in text or charset not in (*_ALL_UNICODE, "gb18030", "binary")


def decode(charset: str, data: bytes) -> str | None:
    if charset == "latin1":
        return "".join(_LATIN1[byte] for byte in data)
    if charset not in (*UTF8, "ascii"):
        return None
    text = data.decode("utf-8", "surrogateescape")
    return text if holds(charset, text) else None


def stored_comment(text: str, limit: int) -> str:
    return _BEYOND_UTF8MB3.sub("?", text[:limit])
