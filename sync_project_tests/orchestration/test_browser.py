"""Dagster's UI under `sync-project up`, as a new user goes through it."""

import re

import pytest
from playwright.sync_api import TimeoutError as BrowserTimeoutError

from harness.servers import HOST, free_port
from harness.waiting import wait_until
from sync_project_tests.cli.scratch import copy_of
from sync_project_tests.orchestration.test_service import PATIENCE, Ui
from sync_project_tests.support.browser import browser_page


def visit(page, url, sight):
    """Pages poll seldom, so this one is loaded again, with ever more patience, until it shows `sight`."""
    for seconds in (10, 20, 40, 80):
        page.goto(url)
        try:
            return sight.first.wait_for(timeout=seconds * 1000)
        except BrowserTimeoutError:
            continue
    pytest.fail(f"{url} does not show {sight}, but:\n{page.inner_text('body')}")


@pytest.mark.timeout(600)
def test_a_user_sees_the_lineage_materializes_a_table_and_reads_its_checks(project):
    project.create_tables("users")
    project.source.execute("INSERT INTO users VALUES (3, CHAR(0))")
    # With a schedule that is far off, nothing but the click copies the table.
    project.write("shop", "SET 'schedule.cron' = '0 0 29 2 *';" + copy_of("users", "people"))
    port = free_port()
    ui, site = Ui(port), f"http://{HOST}:{port}"
    asset = f"{site}/assets/dst/{project.target.name}/people"

    with project.started("up", "--port", str(port)) as up, browser_page(PATIENCE) as page:
        wait_until(lambda: site in up.said() and ui.assets(), PATIENCE)

        def text(words):
            return page.get_by_text(words, exact=True)

        visit(page, f"{asset}?view=lineage&lineageScope=upstream", text("Never materialized"))
        text("users").first.wait_for()
        assert project.ids("people") is None

        page.get_by_role("button", name=re.compile(r"Materialize$")).first.click()
        wait_until(lambda: set(ui.runs().values()) & {"SUCCESS", "FAILURE"}, PATIENCE)
        assert list(ui.runs().values()) == ["SUCCESS"] and project.ids("people") == [1, 2, 3]

        rows = page.get_by_role("row").filter(has_text="dagster/row_count")
        visit(page, f"{asset}?view=events", rows.get_by_text("3", exact=True))

        visit(page, f"{asset}?view=checks", text("Succeeded"))
        text("lag").first.click()
        text("No change was waiting when this was checked.").wait_for()
        text("no_altered_values").first.click()
        page.get_by_text("Values that the target could not hold as they were: 1.").wait_for()
