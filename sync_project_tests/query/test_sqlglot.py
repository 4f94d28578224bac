import pytest
from sqlglot.parser import Parser


@pytest.mark.parametrize(
    "name",
    [
        *("_tokens", "_tokens_size", "_index", "_curr", "_prev", "_advance", "sql", "TERM", "FACTOR"),
        *("_parse_disjunction", "_parse_bitwise", "_parse_type"),
    ],
)
def test_the_parser_still_has_the_private_members_that_the_reader_uses(name):
    assert hasattr(Parser(), name)
