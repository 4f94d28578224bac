"""A headless Chromium that reaches nothing but loopback."""

import os
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from harness import programs
from harness.servers import HOST

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}",
]


@contextmanager
def browser_page(patience, **options):
    """Every action on the page waits up to `patience` seconds for its element."""
    program = programs.chromium()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program.path, args=_FLAGS, env={**os.environ, **program.environment}
        )
        with closing(browser):
            page = browser.new_page(**{"viewport": {"width": 1600, "height": 900}, **options})
            page.set_default_timeout(patience * 1000)
            yield page
