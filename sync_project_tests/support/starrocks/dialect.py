"""Parsing queries. sqlglot accepts far more than StarRocks does, so this narrows it."""

import re

import sqlglot
from sqlglot import exp

from .errors import analysis_error, syntax_error
from .tokens import END, RESERVED, literal, tokenize

MYSQL_VERSION = "8.0.33"
LIST_LIMIT = 10000  # expr_children_limit

# Functions that DuckDB lacks or computes differently. Each becomes a macro named sr_<name>.
MACROS = {
    "text": """(x) AS CASE typeof(x) WHEN 'BOOLEAN' THEN (x::VARCHAR = 'true')::INT::VARCHAR
        WHEN 'BLOB' THEN decode(x::VARCHAR::BLOB)
        WHEN 'DOUBLE' THEN regexp_replace(x::VARCHAR, '\\.0$', '')
        WHEN 'TIMESTAMP' THEN replace(strftime(x::VARCHAR::TIMESTAMP, '%Y-%m-%d %H:%M:%S.%f'), '.000000', '')
        WHEN 'DATE' THEN strftime(x::VARCHAR::DATE, '%Y-%m-%d') ELSE x::VARCHAR END""",
    "whole": """(x) AS CASE WHEN typeof(x) = 'VARCHAR' THEN nullif(regexp_extract(x::VARCHAR, '^ *[-+]?\\d+ *$'), '')
        WHEN typeof(x) IN ('DOUBLE', 'FLOAT') THEN format('{:.0f}', trunc(x::VARCHAR::DOUBLE))
        ELSE split_part(sr_text(x), '.', 1) END""",
    "length": "(x) AS CASE typeof(x) WHEN 'BLOB' THEN octet_length(x::VARCHAR::BLOB) ELSE strlen(sr_text(x)) END",
    "unhex": "(x) AS decode(unhex(x))",
    "hex_decode_binary": "(x) AS unhex(x)",
    "to_binary": "(x) AS unhex(x), (x, f) AS CASE f WHEN 'hex' THEN unhex(x) WHEN 'utf8' THEN encode(x) END",
    "parse_json": "(x) AS TRY_CAST(x AS JSON)::VARCHAR",
    "get_json_string": "(x, path) AS json_extract_string(x, path)",
    # These two get the session's offset from UTC, in seconds, as a last argument.
    "unix_timestamp": "(x, shift) AS floor(epoch(x::TIMESTAMP))::BIGINT - shift",
    "from_unixtime": "(x, shift) AS sr_text(make_timestamp((x::BIGINT + shift) * 1000000))",
    "seconds_add": "(x, n) AS x::TIMESTAMP + to_seconds(n)",
    "seconds_sub": "(x, n) AS x::TIMESTAMP - to_seconds(n)",
    "seconds_diff": "(x, y) AS date_sub('second', y::TIMESTAMP, x::TIMESTAMP)",
    "milliseconds_diff": "(x, y) AS date_sub('millisecond', y::TIMESTAMP, x::TIMESTAMP)",
}
_OWN = {name.upper() for name in MACROS} - {"TEXT", "WHOLE"}
_BEFORE_BRACKET = RESERVED | set(
    re.findall(
        r"\w+",
        """ABS ANY_VALUE AVG BIT_LENGTH CAST CEIL CEILING CHAR_LENGTH COALESCE CONCAT CONCAT_WS COUNT DATE
        DATEDIFF DATE_ADD DATE_FORMAT DATE_SUB DATE_TRUNC DAY EXTRACT FLOOR GREATEST GROUP_CONCAT HEX HOUR
        IFNULL INSTR INTERVAL LCASE LEAST LOCATE LOWER LPAD LTRIM MAX MAX_BY MD5 MIN MINUTE MIN_BY MONTH NULLIF
        POW POWER REGEXP_REPLACE REPEAT REVERSE ROUND RPAD RTRIM SECOND SHA2 SIGN SPLIT_PART SQRT STARTS_WITH
        STR_TO_DATE SUBSTR SUBSTRING SUM TIMESTAMPADD TIMESTAMPDIFF TO_DATE TRIM UCASE UPPER UUID VARBINARY
        YEAR""",
    )
)
_FOREIGN_SYNTAX = (
    *(exp.Collate, exp.Fetch, exp.Filter, exp.ILike, exp.Into, exp.Introducer, exp.Lock, exp.OnConflict),
    *(exp.Parameter, exp.Placeholder, exp.Returning, exp.SimilarTo, exp.Any, exp.All, exp.Escape),
)
_TYPE_NAMES = re.compile(
    "BOOLEAN|(TINY|SMALL|BIG)?INT|INT128|FLOAT|DOUBLE|DECIMAL|CHAR|VARCHAR|TEXT|DATE|DATETIME|JSON|(VAR)?BINARY"
)


def parse(tokens, session):
    """The syntax tree of a query, with what depends on the session filled in."""
    rewritten = _rewrite(tokens, session)
    try:
        tree = sqlglot.parse_one(" ".join(rewritten), read="starrocks")
    except sqlglot.errors.SqlglotError as error:
        raise syntax_error(str(error).splitlines()[0]) from None
    for node in tree.walk():
        _check(node)
    return tree


def _rewrite(tokens, session):
    padded, index = [END, *tokens, END, END, END], 1
    while (token := padded[index]) is not END:
        before, after = padded[index - 1], padded[index + 1]
        word, text, used = token.keyword, token.text, 1
        if word == "@@":
            used = 4 if padded[index + 2].keyword == "." else 2
            value = session.variable(padded[index + used - 1].value)
            text = value if value.isdigit() else literal(value)
        elif token.kind == "string":
            if after.kind == "string":
                raise syntax_error(f"Unexpected input {after.text}")
            text = _string(token.value)
        elif word == "DISTINCT" and after.keyword in ("ON", "FROM"):
            raise syntax_error(f"Unexpected input '{after.text}'")
        elif word == ";" or (word == "," and after.keyword in ("FROM", ")")):
            raise syntax_error(f"Unexpected input '{word}'")
        elif token.kind == "word" and after.keyword == "(" and before.keyword not in (".", "INTO", "AS", ")"):
            digits = padded[index + 2].text if padded[index + 2].text.isdigit() else ""
            closed = padded[index + 2 + bool(digits)].keyword == ")"
            if closed and (constant := _constant(word, digits, session)):
                text, used = constant, 3 + bool(digits)
            elif word in _OWN:
                text = f"sr_{word.lower()}"
            elif word not in _BEFORE_BRACKET and before.keyword not in ("OVERWRITE", "WITH", "LABEL"):
                raise analysis_error(f"No matching function with signature: {token.value}")
        elif word in ("CURRENT_TIMESTAMP", "CURRENT_USER", "CURRENT_DATE"):
            text = _constant(word, "", session)
        yield text
        index += used


def _string(value):
    if "\0" in value:  # DuckDB's parser stops at one
        return f"sr_unhex('{value.encode().hex()}')"
    return literal(value)


def _constant(function, digits, session):
    if function in ("NOW", "CURRENT_TIMESTAMP", "UTC_TIMESTAMP"):
        now = session.now(utc=function == "UTC_TIMESTAMP")
        text = f"{now:%Y-%m-%d %H:%M:%S.%f}"[: 20 + int(digits or 0)].rstrip(".")
        return f"CAST('{text}' AS DATETIME)"
    return {
        "CURDATE": f"CAST('{session.now():%Y-%m-%d}' AS DATE)",
        "CURRENT_DATE": f"CAST('{session.now():%Y-%m-%d}' AS DATE)",
        "UNIX_TIMESTAMP": None if digits else str(int(session.cluster.time())),
        "CURRENT_VERSION": literal(session.cluster.version),
        "VERSION": literal(MYSQL_VERSION),
        "DATABASE": literal(session.database or ""),
        "CURRENT_USER": literal(session.rights.user.identity),
        "CURRENT_ROLE": literal(", ".join(sorted(session.rights.roles)) or "NONE"),
        "CONNECTION_ID": str(session.id),
    }.get(function)


def _check(node):
    if isinstance(node, _FOREIGN_SYNTAX) or (isinstance(node, exp.With) and node.recursive):
        raise syntax_error(f"Unexpected input '{node.sql('mysql')}'")
    if isinstance(node, exp.Identifier) and not node.quoted and node.name.upper() in RESERVED:
        if node.name.upper() != "DUAL":
            raise syntax_error(
                f"Unexpected input '{node.name}', the most similar input is {{a legal identifier}}"
            )
    elif isinstance(node, exp.DataType) and not _TYPE_NAMES.fullmatch(node.this.name):
        raise syntax_error(f"Unexpected input '{node.sql('mysql')}'")
    elif isinstance(node, exp.In | exp.Values) and len(node.expressions) > LIST_LIMIT:
        raise syntax_error(
            f"The number of exprs are {len(node.expressions)} exceeded the maximum limit {LIST_LIMIT}, "
            "please modify 'expr_children_limit' in BE conf"
        )
    elif isinstance(node, exp.In | exp.EQ | exp.NEQ | exp.LT | exp.LTE | exp.GT | exp.GTE):
        if isinstance(node.this, exp.Tuple) and not node.args.get("query"):
            raise syntax_error("Several columns can be compared only with IN and a subquery")
    elif isinstance(node, exp.Subquery) and isinstance(node.parent, exp.From | exp.Join) and not node.alias:
        raise analysis_error("Every derived table must have its own alias", 1248)


def joined(*parts):
    """One list of tokens from pieces of SQL and lists of tokens."""
    return [token for part in parts for token in (tokenize(part) if isinstance(part, str) else part)]
