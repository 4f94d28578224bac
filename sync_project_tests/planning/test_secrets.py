import itertools
import os
import traceback
from unittest import mock

import pytest

from sync_project.model.errors import SyncError
from sync_project.planning.secrets import Secrets, sole_variable

pytestmark = pytest.mark.usefixtures("connect_returns_arguments")

CTAS = "CREATE TABLE dw.t AS TABLE shop.t"
ALL_SECRET = """CREATE CATALOG shop WITH ('type'='mysql', 'hostname'='${secret_values.host}.example',
  'username'='${SECRET_VALUES.Db-User}', 'password'='${secret_values.shop}', 'default-database'='main');"""


def password(plan):
    return plan.sources[0].connect()[1].password.get_secret_value()


def test_a_secret_is_filled_in_once_and_is_never_read_as_sql(folder, monkeypatch):
    awkward = " a'); -- \\1 ${secret_values.other} "
    monkeypatch.setenv("SYNC_SECRET_SHOP", awkward)
    assert password(folder.plan(CTAS)) == awkward


def test_the_environment_wins_over_the_env_file_which_is_not_interpolated(folder, monkeypatch):
    folder.write(".env", "\ufeffSYNC_SECRET_SHOP=a$b${HOME}#c\r\nSYNC_SECRET_NEW='x y'\r\n")
    assert password(folder.plan(CTAS)) == "hunter2"
    with mock.patch.dict(os.environ):
        Secrets(folder.project.root).export()
        assert (os.environ["SYNC_SECRET_SHOP"], os.environ["SYNC_SECRET_NEW"]) == ("hunter2", "x y")
    monkeypatch.delenv("SYNC_SECRET_SHOP")
    assert password(folder.plan(CTAS)) == "a$b${HOME}#c"


def test_an_unset_secret_stops_the_plan_but_not_the_list_of_catalogs(folder, monkeypatch):
    monkeypatch.delenv("SYNC_SECRET_SHOP")
    assert "SYNC_SECRET_SHOP is not set" in folder.refusal(CTAS)
    script = folder.write("syncs/b.sql", ALL_SECRET + folder.like("dw", "unused") + CTAS)
    shop, dw = folder.project.catalogs(script)
    assert [(c.name, c.type, c.stored) for c in (shop, dw)] == [
        ("shop", "mysql", False),
        ("dw", "postgres", True),
    ]
    assert shop.options["password"] == "${secret_values.shop}"
    assert {key: sole_variable(shop.options[key]) for key in shop.options if shop.is_secret(key)} == {
        "hostname": None,
        "username": "SYNC_SECRET_DB_USER",
        "password": "SYNC_SECRET_SHOP",
    }
    assert [key for key in dw.options if dw.is_secret(key)] == ["password"]


def test_secrets_stay_out_of_keys_reprs_and_the_fingerprint(folder, monkeypatch):
    monkeypatch.setenv("SYNC_SECRET_HOST", "hunter-host")
    monkeypatch.setenv("SYNC_SECRET_DB_USER", "hunter-user")
    plan = folder.plan(ALL_SECRET + CTAS)
    _, options, *_, secrets = plan.sources[0].connect()
    assert (options.hostname, options.username) == ("hunter-host.example", "hunter-user")
    assert secrets >= {"hunter-host", "hunter-user", "hunter2"}

    overridden = folder.plan(ALL_SECRET + CTAS, {"shop": {"username": "hunter3", "password": "hunter4"}})
    assert overridden.sources[0].connect()[-1] >= {"hunter3", "hunter4"}
    assert (password(overridden), overridden.fingerprint) == ("hunter4", plan.fingerprint)
    assert "hunter" not in f"{plan} {overridden} {options} {options!r}"


def test_one_secret_overridden_two_ways_gives_two_endpoints(folder):
    script = ALL_SECRET + ALL_SECRET.replace("G shop", "G eu") + CTAS + "; CREATE TABLE dw.u AS TABLE eu.t"
    overrides = {name: {"hostname": f"{name}-db", "username": "cdc"} for name in ("shop", "eu")}
    assert [s.connect()[1].hostname for s in folder.plan(script, overrides).sources] == ["shop-db", "eu-db"]


@pytest.mark.parametrize(
    ("hint", "words"),
    [
        ("'port'='${secret_values.shop}'", "comes from SYNC_SECRET_SHOP"),
        ("'hostname'='mysql://cdc:hunter2@db1'", "no scheme"),
        ("'database-name'='${secret_values.shop}'", "cannot come from a secret"),
        ("'password'='${secret_value.shop}'", "${secret_values.name}"),
        ("'password'='${secret_values.shop'", "${secret_values.name}"),
        ("'password'='${DB_PASSWORD}'", "${secret_values.name}"),
        ("'password=hunter2'=''", "not known"),
    ],
)
def test_a_misused_secret_is_refused_without_being_shown(folder, hint, words):
    with pytest.raises(SyncError) as caught:
        folder.plan(f"{CTAS} /*+ OPTIONS({hint}) */")
    assert words in str(caught.value)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


@pytest.mark.parametrize("literal", ["hunter2", "a hunter2;`hunter2`"])
def test_no_slip_of_punctuation_shows_a_literal_password(folder, literal):
    script = f"""CREATE CATALOG `shop` WITH ('type'='mysql', 'password'='{literal}', 'hostname'='a');
    CREATE TABLE dw.`t` AS TABLE shop.`t` /*+ OPTIONS('password'='{literal}') */;"""
    marks = [index for index, character in enumerate(script) if character in "'`=,"]
    for first, second in itertools.combinations_with_replacement(marks, 2):
        slipped = "".join(c for index, c in enumerate(script) if index not in (first, second))
        assert "hunter2" not in folder.refusal(slipped).lower(), slipped
