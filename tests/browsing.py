"""A real Chromium for tests of pages."""

import shutil
from contextlib import contextmanager

import pytest

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

MARKUP = '</script></title><img src=x onerror="document.title=1"><b>{{7*7}}</b>&amp;'


@contextmanager
def chromium():
    """Playwright keeps an event loop running in this thread, so nothing inside can call `asyncio.run`."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=_QUIET)


@contextmanager
def visiting(browser, address, **options):
    """The page, which must log no error and ask for nothing from beyond that address."""
    faults = []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("console", lambda said: said.type in ("error", "warning") and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda asked: asked.url.startswith(address) or faults.append(asked.url))
        page.goto(address)
        yield page
    assert faults == []


def table_in(page, selector):
    """The first table in the element, as one dict for each row."""
    header, *rows = page.locator(f"{selector} table").first.evaluate(
        "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )
    return [dict(zip(header, row, strict=True)) for row in rows]
