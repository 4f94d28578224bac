"""Hashes, and the ways to spell text and bytes in each other."""

from sync_project.query.casts import cast, decode
from sync_project.query.functions.arguments import argument, template, texts_of, whole
from sync_project.query.java import strings
from sync_project.query.row_functions import by_row, checked
from sync_project.query.values import BYTES, INT, TEXT, Call, Function, Value

_sha2 = by_row(strings.sha2, "xi", "s")
_from_base64 = by_row(strings.from_base64, "s", "x")
_encode = by_row(strings.encode, "ss", "x")
# Flink gives the first byte of UTF-8, with a sign.
_ASCII = "if(ascii({0}) < 128, ascii({0}), CAST('0x' || left(hex({0}), 2) AS INT) - 256)"
# Flink drops the first of an odd number of digits.
_UNHEX = """CASE WHEN regexp_full_match({0}, '[0-9a-fA-F]*') THEN
    if(length({0}) % 2 = 0, unhex({0}), error('UNHEX needs an even number of digits')) END"""


def _hash(call: Call) -> Value:
    name, data = call.node.name, argument("x", call[0], call.zone)
    bits = name.removeprefix("SHA")
    if name == "SHA2":
        bits = whole(call[1], call.zone)
    native = {"MD5": "md5", "SHA1": "sha1"}.get(name, "sha256" if bits == "256" else "")
    return Value(f"{native}({data})" if native else _sha2(data, bits), TEXT)


def _base64_text(call: Call) -> Value:
    [text] = texts_of(call)
    usual = f"regexp_full_match({text}, '[A-Za-z0-9+/]*={{0,2}}')"
    data = f"coalesce(CASE WHEN {usual} THEN TRY(from_base64({text})) END, {_from_base64(text)})"
    return cast(Value(data, BYTES), TEXT, call.zone)


def _recoded(call: Call) -> Value:
    if call[1].literal is not None:
        checked(strings.charset, call[1].literal)
    name = argument("s", call[1], call.zone)
    if call.node.name == "ENCODE":
        return Value(_encode(argument("s", call[0], call.zone), name), BYTES)
    return Value(decode(argument("x", call[0], call.zone), name), TEXT)


ENCODING_FUNCTIONS = {
    **dict.fromkeys(("MD5", "SHA1", "SHA224", "SHA256", "SHA384", "SHA512"), Function(_hash, 1, 1)),
    "SHA2": Function(_hash, 2, 2),
    "ASCII": template("s", INT, _ASCII),
    "CHR": template("i", TEXT, "if({0} < 0, '', chr(CAST({0} % 256 AS INT)))"),
    "TO_BASE64": template("x", TEXT, "to_base64({0})"),
    "UNHEX": template("s", BYTES, _UNHEX),
    "FROM_BASE64": Function(_base64_text, 1, 1),
    **dict.fromkeys(("ENCODE", "DECODE"), Function(_recoded, 2, 2)),
    "URL_ENCODE": template("s", TEXT, by_row(strings.url_encode, "s", "s")("{0}")),
    "URL_DECODE": template("s", TEXT, by_row(strings.url_decode, "s", "s")("{0}")),
}
