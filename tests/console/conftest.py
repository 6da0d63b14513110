"""Chromium, driven by Playwright, with a fresh profile for each test."""

import os
import shutil

import pytest
from console_support import PLAIN_HOST, Console
from playwright.sync_api import expect, sync_playwright

from harness.wait import TIMEOUT_SECONDS

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


# Playwright runs an event loop for as long as it lives, which other folders' tests must not meet.
@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, or breaks the page's content security policy."""
    with browser.new_context(viewport={"width": 1360, "height": 850}) as context:
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
        assert faults == []


@pytest.fixture
def console(page, server):
    return Console(page, server.url)
