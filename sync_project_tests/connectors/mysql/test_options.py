import pytest
from pydantic import ValidationError

from sync_project.connectors.mysql.options import MySqlOptions
from sync_project.model.settings import Flags

REQUIRED = {"hostname": "db1", "username": "cdc", "password": "x", "default-database": "shop"}
TINYINT = "catalog.table.treat-tinyint1-as-boolean"


def read(given):
    return MySqlOptions.model_validate(REQUIRED | given)


def test_the_defaults_are_the_documented_ones():
    options = read({})
    assert (options.port, options.ssl_mode, options.connect_timeout) == (3306, "preferred", 10)
    assert (options.snapshot_connections, options.rows_per_second, options.server_ids) == (4, None, None)
    assert all(field.description for field in MySqlOptions.model_fields.values())


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("hostname", "[::1]", "::1"),
        ("ssl-mode", "VERIFY_CA", "verify-ca"),
        ("server-id", "7", range(7, 8)),
        ("server-id", "7 - 9", range(7, 10)),
        ("server-time-zone", "asia/tokyo", "Asia/Tokyo"),
        ("server-time-zone", "GMT+8", "+08:00"),
        ("server-time-zone", "-03:30", "-03:30"),
        ("connect.timeout", "2 MIN", 120),
        ("connect.timeout", "1500", 1.5),
    ],
)
def test_values_are_read_as_flink_and_mysql_spell_them(key, text, value):
    assert read({key: text}).value_of(key) == value


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("hostname", "db1:3306"),
        ("hostname", ""),
        ("port", "65536"),
        ("ssl-mode", "true"),
        ("ssl-key", __file__),
        ("server-id", "0"),
        ("server-id", "9-7"),
        ("server-time-zone", "Mars/Olympus"),
        ("server-time-zone", "../etc"),
        ("connect.timeout", "30"),
        ("connection.pool.size", "0"),
        ("scan.incremental.snapshot.chunk.size", "8.000"),
        (TINYINT, "maybe"),
    ],
)
def test_a_wrong_or_ambiguous_value_is_refused(key, text):
    with pytest.raises(ValidationError) as caught:
        read({key: text})
    assert [problem["loc"] for problem in caught.value.errors()] == [(key,)]


@pytest.mark.parametrize(
    ("given", "flags"),
    [
        ({}, Flags.BOOLEAN_WHILE_TRUE),
        ({"property-version": "1"}, Flags.INTEGER),
        ({"property-version": "1", TINYINT: "TRUE"}, Flags.BOOLEAN),
        ({TINYINT: "false"}, Flags.INTEGER),
    ],
)
def test_tinyint1_follows_its_option_and_then_the_property_version(given, flags):
    assert read(given).flags is flags


def test_an_authority_turns_verification_on_unless_a_mode_is_given():
    assert read({"ssl-ca": __file__}).ssl_mode == "verify-ca"
    assert read({"ssl-ca": __file__, "ssl-mode": "required"}).ssl_mode == "required"
