import random
import re
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from pathlib import Path

import pytest

from sync_project.model.errors import TableError
from sync_project.query.functions import FUNCTIONS
from sync_project_tests.query.running import bind, columns, results, table

SOURCE = columns(
    id="int", zero="int", nothing="int", name="varchar 9", price="decimal 8 2", flag="boolean", tiny="tinyint",
    day="date", at="datetime 0 3", seen="instant", doc="json", wide="decimal 65 30", took="duration", bits="bits 64",
)  # fmt: skip
ROW = table(SOURCE, [(
    7, 0, None, "Zoë a", Decimal("1.25"), True, 100, date(2024, 1, 31), datetime(2024, 3, 10, 14, 5, 9, 120000),
    datetime(2024, 1, 1, 20, tzinfo=UTC), '{"a": [1, {"b c": "x"}], "n": null}', Decimal("0.5"),
    timedelta(hours=-30, minutes=-5), 2**64 - 1,
)])  # fmt: skip

# Each line is an expression, and what CAST(... AS STRING) gives for it.
MEANINGS = r"""
id / 2 => 3
-id / 2 => -3
MOD(-id, 4) => -3
1 + id % 4 * 2 => 7
nothing / zero => NULL
price / 3 => 0.4166666666667
-price / 0.3 => -4.166667
price * price - 1 => 0.5625
price % 0.5 => 0.25
id / 2E0 => 3.5
.5 + -2147483648 => -2147483647.5
zero <> 0 AND id / zero > 1 => FALSE
zero = 0 OR id / zero > 1 => TRUE
IF(zero = 0, -1, id / zero) => -1
COALESCE(id, id / zero) => 7
CASE WHEN zero = 1 THEN 1 / 0 ELSE 2 END => 2
nothing > 1 AND TRUE => NULL
NOT id = 7 OR nothing IS NOT NULL => FALSE
id NOT IN (1, NULL) => NULL
id IN (1, 2, 3, 4, 5, 6, 7.0) => TRUE
id NOT BETWEEN 1 AND 7 => FALSE
nothing IS DISTINCT FROM 1 => TRUE
(nothing > 1) IS NOT TRUE => TRUE
(nothing > 1) IS UNKNOWN => TRUE
flag = 1 AND tiny AND NOT zero => TRUE
flag + 1 => 2
CASE id WHEN 1, 7 THEN 'a' ELSE 'b' END => a
CASE WHEN id = 1 THEN 1 END => NULL
IFNULL(nothing, 1.5) => 1.5
NULLIF(id, 7) => NULL
GREATEST(id, nothing) => NULL
LEAST(id, price) => 1.25
name LIKE 'Z_ë%' => TRUE
name NOT LIKE 'z%' => TRUE
'a\b' LIKE 'a\b' => TRUE
'ab' NOT LIKE 'a!%' ESCAPE '!' => TRUE
`NAME` || 'it''s \n' => Zoë ait's \n
CONCAT(name, NULL) => NULL
CONCAT_WS('-', 'a', NULL, id) => a-7
CONCAT_WS(NULL, 'a') => NULL
CAST(-1.9 AS INT) => -1
CAST(2.7E0 AS BIGINT) => 2
CAST(' 12.9 ' AS INT) => 12
TRY_CAST('0x10' AS INT) => NULL
TRY_CAST('300' AS TINYINT) => NULL
TRY_CAST('epoch' AS DATE) => NULL
TRY_CAST('2023-02-30' AS DATE) => NULL
CAST(price AS DECIMAL(3, 1)) => 1.3
CAST(1.005E0 AS DECIMAL(4, 2)) => 1.01
CAST(0.5 AS DECIMAL(2, 2)) => 0.50
CAST('Yes' AS BOOLEAN) => TRUE
CAST(name AS VARCHAR(3)) => Zoë
CAST('a' AS CHAR(3)) || '|' => a  |
CAST(name AS BYTES) => Zoë a
x'4142' => AB
1E7 => 1.0E7
-0.00012345E0 => -1.2345E-4
1.5E300 => 1.5E300
CAST(1.1 AS FLOAT) => 1.1
CAST('-Infinity' AS DOUBLE) => -Infinity
`at` => 2024-03-10 14:05:09.120
CAST(`at` AS TIMESTAMP(0)) => 2024-03-10 14:05:09
CAST(TIMESTAMP '1960-01-01 00:00:00.9' AS TIMESTAMP(0)) => 1960-01-01 00:00:00
CAST(`at` AS TIME) => 14:05:09
seen => 2024-01-02 04:00:00
CAST(seen AS DATE) => 2024-01-02
seen = TIMESTAMP '2024-01-02 04:00:00' => TRUE
day > '2024-01-30' => TRUE
wide => 0.500000000000000000000000000000
wide * 2 > 0.9 => TRUE
took => -30:05:00
bits + 1 => 18446744073709551616
ROUND(price, 1) => 1.3
ROUND(125, -1) => 130
ROUND(1.005E0, 2) => 1.01
TRUNCATE(-price, 1) => -1.2
FLOOR(-price) + CEIL(price) + CEILING(id) => 7
ABS(-price) * SIGN(-id) => -1.25
POWER(2, 3) + POW(2, 0) + SQRT(4) + EXP(0) + LN(1) + LOG(2, 4) + LOG2(2) + LOG10(10) => 16.0
SIN(0) + COS(0) + TAN(0) + ASIN(0) + ACOS(1) + ATAN(0) + ATAN2(0, 1) + DEGREES(PI()) + RADIANS(0) => 181.0
HEX(255) || HEX('a') => FF61
UPPER('straße') || LOWER(name) => STRASSEzoë a
INITCAP('hELLO wide-world') => Hello Wide-World
CHAR_LENGTH(name) + CHARACTER_LENGTH('') + LENGTH('a') => 6
SUBSTRING(name FROM 2 FOR 2) => oë
SUBSTR(name, 0, 2) || SUBSTR(name, -1) || SUBSTR(name, -9, 6) => Zoa
SUBSTRING(name, 1, -1) => NULL
SUBSTRING(name, nothing) => NULL
LEFT(name, 2) || RIGHT(name, 1) || LEFT(name, -1) => Zoa
TRIM('  a ') || TRIM(LEADING 'x' FROM 'xbx') || LTRIM(' c') || RTRIM('d ') || BTRIM('-e-', '-') => abxcde
LPAD('a', 3, 'xy') || RPAD('abc', 2, '-') => xyaab
REPLACE(name, ' ', REPEAT('-', 2)) => Zoë--a
REVERSE(name) => a ëoZ
OVERLAY('abcdef' PLACING 'XY' FROM 2 FOR 3) => aXYef
POSITION('ë' IN name) + INSTR(name, 'q') + LOCATE('a', 'aba', 2) => 6
SPLIT_INDEX('a,b', ',', 1) => b
SPLIT_INDEX('a,b', ',', -1) => NULL
STARTSWITH(name, 'Z') AND ENDSWITH(name, 'a') => TRUE
CHR(ASCII('A') + 256) => A
FROM_BASE64(TO_BASE64(name)) => Zoë a
MD5('a') => 0cc175b9c0f1b6a831c399e269772661
LEFT(SHA1('a'), 4) || LEFT(SHA256('a'), 4) || LEFT(SHA2('a', 256), 4) => 86f7ca97ca97
REGEXP('a12', '\d+') => TRUE
REGEXP_EXTRACT('a12', '([a-z])(\d+)', 2) => 12
REGEXP_EXTRACT('a', '\d') => NULL
REGEXP_REPLACE('a1b2', '(\d)', '\1') => a\1b\1
JSON_VALUE(doc, 'lax $.a[1]["b c"]') => x
JSON_VALUE(doc, '$.a[0]' RETURNING INT) + 1 => 2
JSON_VALUE(doc, '$.a') => NULL
JSON_VALUE(name, '$.a') => NULL
JSON_QUERY(doc, '$.a') => [1,{"b c":"x"}]
JSON_VALUE('{"1": "2", "a": [12345678901234567.89]}', '$.a[0]') => 12345678901234567.89
JSON_VALUE('[-123456789012345678901234567890]', '$[0]') => -123456789012345678901234567890
JSON_VALUE('[9007199254740993.5]', '$[0]' RETURNING BIGINT) => 9007199254740993
JSON_VALUE('[1e3]', '$[0]' RETURNING INT) => 1000
JSON_VALUE('[true, "a 1.0"]', '$[0]') || JSON_VALUE('[true, "a 1.0"]', '$[1]') => truea 1.0
JSON_QUERY('{"a": [1.10, "2", {"3": 12345678901234567.89}]}', '$.a') => [1.10,"2",{"3":12345678901234567.89}]
JSON_EXISTS(doc, '$.a[1]') AND NOT JSON_EXISTS(doc, '$.z') => TRUE
JSON_OBJECT('b' VALUE price, KEY 'a' VALUE JSON_ARRAY(id, NULL, '"')) => {"a":[7,"\""],"b":1.25}
JSON_ARRAY(12345678901234567890.123, flag) => [12345678901234567890.123,true]
JSON_OBJECT('c' VALUE NULL) => {"c":null}
day + INTERVAL '1' MONTH => 2024-02-29
day - INTERVAL '1' HOUR => 2024-01-30 23:00:00
`at` + id * INTERVAL '1' DAY - INTERVAL '0.5' SECOND => 2024-03-17 14:05:08.620000
TIMESTAMPADD(WEEK, 1, day) => 2024-02-07
TIMESTAMPDIFF(DAY, `at`, day) => -39
TIMESTAMPDIFF(MONTH, day, `at`) => 1
DATEDIFF(`at`, day) => 39
LAST_DAY(`at`) => 2024-03-31
DATE_FORMAT(`at`, 'yyyy/M/dd''T''hh:mm:ss.SSS a EEE %') => 2024/3/10T02:05:09.120 PM Sun %
DATE_FORMAT(seen, 'yyyyMMddHH') => 2024010204
EXTRACT(YEAR FROM day) + EXTRACT(DOW FROM `at`) => 2025
CONCAT_WS(' ', YEAR(day), QUARTER(day), MONTH(day), WEEK(day), DAYOFYEAR(day), DAYOFMONTH(day)) => 2024 1 1 5 31 31
CONCAT_WS(' ', DAYOFWEEK(day), HOUR(seen), MINUTE(`at`), SECOND(`at`)) => 4 4 5 9
FLOOR(`at` TO HOUR) => 2024-03-10 14:00:00.000
CEIL(day TO MONTH) => 2024-02-01
TO_DATE('31.01.2024', 'dd.MM.yyyy') => 2024-01-31
TO_DATE('soon') => NULL
TO_TIMESTAMP('2024-01-31 01:02:03') => 2024-01-31 01:02:03.000
TO_TIMESTAMP_LTZ(1500, 3) => 1970-01-01 08:00:01.500
UNIX_TIMESTAMP('1970-01-01 08:00:05') => 5
UNIX_TIMESTAMP(seen) => 1704139200
FROM_UNIXTIME(5) => 1970-01-01 08:00:05
CONVERT_TZ('2024-11-03 01:30:00', 'America/New_York', 'UTC') => 2024-11-03 05:30:00
CONVERT_TZ('2024-03-10 02:30:00', 'America/New_York', '+01:00') => 2024-03-10 08:30:00
NOW() = PROCTIME() AND CURRENT_TIMESTAMP = CURRENT_ROW_TIMESTAMP() AND t.proctime = LOCALTIMESTAMP => TRUE
CURRENT_DATE > day AND CURRENT_TIME = LOCALTIME => TRUE
"""


@pytest.mark.parametrize("line", MEANINGS.strip().splitlines())
def test_an_expression_means_what_it_does_in_flink(line):
    expression, wanted = line.split(" => ")
    bound = bind(f"SELECT CAST({expression} AS STRING) FROM t", SOURCE)
    assert results(bound, ROW)[0][0] == (None if wanted == "NULL" else wanted)


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        ("price * id", "DECIMAL(19, 2)"),
        ("price + id", "DECIMAL(13, 2)"),
        ("price / id", "DECIMAL(19, 13)"),
        ("CAST(id AS DECIMAL(38, 18)) * CAST(id AS DECIMAL(38, 18))", "DECIMAL(38, 6)"),
        ("tiny + id", "INT"),
        ("id + 3000000000", "BIGINT"),
        ("price * 1E0", "DOUBLE"),
        ("ROUND(price, 1)", "DECIMAL(8, 1)"),
        ("YEAR(day)", "BIGINT"),
        ("NOW()", "INSTANT(3)"),
        ("(wide)", "DECIMAL(65, 30)"),
    ],
)
def test_a_result_has_flinks_type(expression, wanted):
    assert str(bind(f"SELECT {expression} FROM t", SOURCE).columns[0].type) == wanted


@pytest.mark.parametrize("types", [("8 2", "5 3"), ("38 18", "38 18"), ("20 0", "19 4"), ("38 10", "10 0")])
def test_decimal_arithmetic_is_exact_to_the_last_digit(types):
    source, chance = columns(a=f"decimal {types[0]}", b=f"decimal {types[1]}"), random.Random(1)
    exact = Context(100, ROUND_HALF_UP)

    def any_value(of):
        bound = 10 ** min(of.length, of.scale + 11)
        return exact.scaleb(Decimal(chance.randrange(1 - bound, bound) or 1), -of.scale)

    rows = [[any_value(column.type) for column in source] for _ in range(300)]
    bound = bind("SELECT a + b, a - b, a * b, a / b, a % b FROM t", source)
    steps = [Decimal(1).scaleb(-column.type.scale) for column in bound.columns]
    operators = (exact.add, exact.subtract, exact.multiply, exact.divide, exact.remainder)
    assert results(bound, table(source, rows)) == [
        tuple(exact.quantize(operator(*row), step) for operator, step in zip(operators, steps, strict=True))
        for row in rows
    ]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("id / zero", "division by zero"),
        ("price / zero", "division by zero"),
        ("price % zero", "division by zero"),
        ("1E0 / zero", "division by zero"),
        ("MOD(id, 0)", "division by zero"),
        ("tiny + tiny", "Overflow"),
        ("id * 2147483647", "Overflow"),
        ("CAST(name AS INT)", "'Zoë a' is no INT"),
        ("CAST(id * 100 AS DECIMAL(3, 1))", "700"),
        ("TRY_CAST(id / zero AS STRING)", "division by zero"),
    ],
)
def test_a_value_that_cannot_be_computed_names_its_row_and_place(expression, cause):
    with pytest.raises(TableError, match=f"q.sql:4:3: .*id = 7.*{cause}"):
        bind(f"SELECT id + 1,\n  {expression} FROM t", SOURCE).evaluate(ROW)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("nmae", "no column nmae. There are id, "),
        ("x.id", "No table goes by the name x"),
        ("name + 1", "number is needed.*CAST"),
        ("name = 1", "do not go together.*CAST"),
        ("id IS 5", "IS takes NULL"),
        ("NOT name", "condition is needed"),
        ("CAST(day AS INT)", "DATE cannot be cast to INT"),
        ("DATE_FORMAT(day, 'YYYY')", "YYYY is not supported"),
        ("DATE_FORMAT(day, name)", "must be a literal"),
        ("JSON_VALUE(doc, '$.a[*]')", "JSON path"),
        ("REGEXP(name, '(')", "cannot be computed"),
        ("INTERVAL '1' DAY", "cannot stand alone"),
        ("CONVERT_TZ(name, 'Mars/Base', 'UTC')", "no time zone"),
    ],
)
def test_a_wrong_name_or_type_is_refused_before_any_row(expression, message):
    with pytest.raises(TableError, match=rf"q.sql:3:\d+: .*{message}"):
        bind(f"SELECT {expression} FROM t", SOURCE)


def test_the_docs_list_exactly_the_functions_that_there_are():
    text = (Path(__file__).parents[2] / "docs/expressions.md").read_text()
    rows = re.findall(
        r"^\| (`.*?) \|", text.partition("\n## Functions")[2].partition("\n## ")[0], re.MULTILINE
    )
    assert {name for row in rows for name in re.findall(r"`([A-Z]\w+)", row)} == set(FUNCTIONS)


def test_every_function_is_tried_here():
    assert set(FUNCTIONS) <= set(re.findall(r"\w+", MEANINGS))
