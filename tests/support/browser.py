"""Headless Chromium, which fails a test on any console error or network request."""

import contextlib

from playwright.sync_api import sync_playwright

from support.needs import need

_FLAGS = ("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update")


@contextlib.contextmanager
def chromium():
    path = need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=list(_FLAGS))
        yield browser
        browser.close()


@contextlib.contextmanager
def visit(browser, file, fragment="", **options):
    faults = []
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda request: request.url.startswith(file.as_uri()) or faults.append(request.url)
        )
        page.goto(file.as_uri() + fragment)
        yield page
    assert faults == []
