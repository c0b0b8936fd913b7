"""Chromium, kept to loopback."""

import shutil
from contextlib import contextmanager

import pytest

CHROMIUM = shutil.which("chromium")
in_a_browser = [pytest.mark.opt_in, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]


@contextmanager
def browser_page(token=None, url=None):
    """With an API token, the page is logged in at `url`."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=[loopback_only]).new_page()
        page.set_default_timeout(60_000)
        if token:
            page.context.add_cookies([{"name": "_token", "value": token.removeprefix("Bearer "), "url": url}])
        yield page
