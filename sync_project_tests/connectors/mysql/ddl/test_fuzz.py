import contextlib
import re
from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from sync_project.connectors.mysql.ddl import statements as ddl
from sync_project.connectors.mysql.ddl.create_table import parse_create_table
from sync_project.connectors.mysql.ddl.errors import NotReplayableError
from sync_project.connectors.mysql.ddl.replay import Altered, apply_alter
from sync_project.connectors.mysql.ddl.statement_parser import parse_statement
from sync_project.model.errors import TableError
from sync_project_tests.connectors.mysql.ddl import random_ddl
from sync_project_tests.connectors.mysql.ddl.corpus import SCRIPTS
from sync_project_tests.connectors.mysql.ddl.dialects import MARIADB, MYSQL
from sync_project_tests.connectors.mysql.ddl.oracle import rounds
from sync_project_tests.connectors.mysql.ddl.test_definitions import SHOWN, TABLE
from sync_project_tests.connectors.mysql.ddl.test_statements import MEANINGS

_STATEMENTS = [*MEANINGS, *(f"ALTER TABLE t {step.sql}" for _, *steps in SCRIPTS.values() for step in steps)]
_SPLINTERS = (*"'\"`\\(),;.-#\0\udc80²", "/*", "*/", "/*!", "0", "9" * 30, "9" * 5000, "1e999", "0x", "b''")


def _mutated(random, text):
    pieces = re.findall(r"\w+|.", text, re.DOTALL)
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(pieces) + 1)
        donor = random.choice((_SPLINTERS, re.findall(r"\w+ ?", random.choice(_STATEMENTS))))
        pieces[start : start + random.randrange(3)] = random.choices(donor, k=random.randrange(2))
    text = "".join(pieces)
    return text[: random.randrange(len(text) + 1)] if random.random() < 0.3 else text


def test_damaged_statements_get_an_answer_and_never_a_crash():
    seen = Counter()
    for seed in range(rounds(6) * 500):
        random = Random(seed)
        mode = random.getrandbits(35) & random.getrandbits(35) & random.getrandbits(35)
        dialect = replace(random.choice((MYSQL, MARIADB)), sql_mode=mode)
        whole = random.choice((random.choice(_STATEMENTS), random_ddl.alter(random, TABLE, dialect)[0]))
        statement = parse_statement(_mutated(random, whole), "db", dialect)
        assert isinstance(statement, ddl.Statement)
        seen[type(statement)] += 1
        table = TABLE
        with contextlib.suppress(TableError):
            shown = random.choice((SHOWN, random_ddl.table(random).partition(";")[0]))
            table = parse_create_table(_mutated(random, shown), "db", dialect)
        if isinstance(statement, ddl.AlterTable):
            with contextlib.suppress(NotReplayableError):
                seen[type(apply_alter(table, statement, dialect))] += 1
    assert seen[ddl.Unknown] and seen[ddl.AlterTable] and seen[Altered]


@pytest.mark.parametrize(
    "unit", ["(", "'a'", "\\'", "/*", "/*!99999 /*", "/*!", "1", "1a.", "-", "`", "ADD a,", "["]
)
def test_long_repetitive_text_neither_hangs_nor_overflows_the_stack(unit):
    for start in ("ALTER TABLE t ADD a INT DEFAULT ", "SET STATEMENT "):
        statement = parse_statement(start + unit * (100_000 // len(unit)), "db", MARIADB)
        assert isinstance(statement, ddl.Unknown | ddl.AlterTable)
