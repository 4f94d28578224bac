"""Splitting the body of a load into records, as the CSV and JSON scanners do."""

import json
import re

import pyarrow as pa

from .column_types import refuse_constant
from .errors import StarRocksError, not_modelled

JSON_LIMIT = 104857600
_CODECS = {"gzip": "gzip", "bzip2": "bz2", "lz4_frame": "lz4", "zstd": "zstd"}
_BLANKS = re.compile(r"[ \t\r\n]*")


class Number(str):
    """A JSON number, as it was written."""


class Rejected(str):
    """Stands for a record that cannot be split into fields, and says why."""


def flag(headers, name):
    value = headers.get(name, "false").lower()
    if value not in ("true", "false"):
        raise StarRocksError(f"Invalid {name} flag format. Must be bool type")
    return value == "true"


class Csv:
    def __init__(self, headers, names):
        self._count = len(names)
        self._separator = _delimiter(headers.get("column_separator") or "\t")
        self._delimiter = _delimiter(headers.get("row_delimiter") or "\n")
        self._enclose, self._escape = (headers.get(name, "").encode()[:1] for name in ("enclose", "escape"))
        self._skip = int(headers.get("skip_header", 0))
        self._trim = flag(headers, "trim_space")

    def records(self, bodies):
        """Yield the text of each record and its fields. The bodies of one transaction are one stream."""
        data = b"".join(bodies)
        if self._enclose or self._escape:
            rows = list(self._scan(data))
        else:
            rows = [(line, line.split(self._separator)) for line in data.split(self._delimiter)]
        for line, fields in rows[self._skip :]:
            if line:
                yield line.decode(errors="replace"), self._decode(fields)

    def _decode(self, fields):
        if len(fields) != self._count:
            return Rejected(
                f"Target column count: {self._count} doesn't match source value column count: {len(fields)}"
            )
        try:
            texts = [(field.strip(b" ") if self._trim else field).decode() for field in fields]
        except UnicodeDecodeError:
            return Rejected("Invalid UTF-8 row")
        return [None if text == "\\N" else text for text in texts]

    def _scan(self, data):
        quote, escape = self._enclose, self._escape
        marks = [re.escape(mark) for mark in (self._delimiter, self._separator, quote) if mark]
        special = re.compile(b"|".join([re.escape(escape) + b"."] * bool(escape) + marks), re.DOTALL)
        fields, field, quoted = [], b"", False
        row_start = field_start = position = 0
        while match := special.search(data, position):
            field += data[position : match.start()]
            mark, position = match.group(), match.end()
            if mark == quote:
                if quoted and data.startswith(quote, position):
                    field, position = field + quote, position + 1
                elif quoted or match.start() == field_start:
                    quoted = not quoted
                else:
                    field += quote
            elif mark not in (self._delimiter, self._separator):
                field += mark[1:]
            elif quoted:
                field += mark
            else:
                fields, field, field_start = [*fields, field], b"", position
                if mark == self._delimiter:
                    yield data[row_start : match.start()], fields
                    fields, row_start = [], position
        yield data[row_start:], [*fields, field + data[position:]]


def _delimiter(text):
    try:
        data = bytes.fromhex(text[2:]) if text.lower().startswith(("\\x", "0x")) else text.encode()
    except ValueError:
        raise StarRocksError(f"Invalid delimiter '{text}': invalid hex format") from None
    if not 1 <= len(data) <= 50:
        raise StarRocksError("A delimiter must have 1 to 50 bytes")
    return data


class Json:
    def __init__(self, headers, names):
        self._keys = _paths(headers["jsonpaths"], names) if "jsonpaths" in headers else names
        self._strip = flag(headers, "strip_outer_array")
        self._unlimited = flag(headers, "ignore_json_size")
        self._codec = headers.get("compression", "").lower()
        if self._codec and self._codec not in _CODECS:
            raise StarRocksError(f"Unrecognized compression type: {self._codec}")

    def records(self, bodies):
        """The limit is on the sum of a transaction's bodies."""
        if (size := sum(map(len, bodies))) > JSON_LIMIT and not self._unlimited:
            raise StarRocksError(
                f"The size of this batch exceed the max size [{JSON_LIMIT}] of json type data "
                f"data [ {size} ]. Set ignore_json_size to skip the check"
            )
        for body in bodies:
            try:
                for record in self._objects(body):
                    yield record, [record.get(key) for key in self._keys]
            except (ValueError, OSError) as error:
                raise StarRocksError(f"Data quality error: Failed to parse json: {error}") from None

    def _objects(self, body):
        if self._codec:
            body = pa.input_stream(pa.py_buffer(body), _CODECS[self._codec]).read()
        text = body.decode()
        decoder = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=refuse_constant)
        position = 0
        while (position := _BLANKS.match(text, position).end()) < len(text):
            document, position = decoder.raw_decode(text, position)
            if isinstance(document, list) != self._strip:
                raise ValueError(f"the document does not suit strip_outer_array={str(self._strip).lower()}")
            for record in document if self._strip else [document]:
                if not isinstance(record, dict):
                    raise ValueError("the value should be object type")
                yield record
            if self._strip:  # only the first array is read
                return


def _paths(header, names):
    try:
        matches = [re.fullmatch(r'\$\.(?:(\w+)|"([^"\\]*)")', path) for path in json.loads(header)]
    except (ValueError, TypeError):
        raise StarRocksError(f"Invalid json path: {header}") from None
    if not all(matches):
        raise not_modelled("JSON paths other than $.key")
    return ([match[1] or match[2] for match in matches] + [None] * len(names))[: len(names)]


def json_text(value):
    if isinstance(value, Number):
        return str(value)
    if isinstance(value, list):
        return f"[{','.join(map(json_text, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{json_text(key)}:{json_text(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
