import shutil

import pytest

from orchestrate.report import write_report

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def chromium():
    if (executable := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def open_report(chromium, tmp_path):
    """Writes a run's report and opens it. A request, a console message or a dialog fails the test."""
    pages, unwanted = [], []

    def open_report(summary, contents=False, **options):
        assert summary.run, summary.errors
        url = write_report(summary.run, tmp_path / f"{len(pages)}.html", contents=contents).as_uri()
        pages.append(page := chromium.new_page(**options))
        page.on("request", lambda request: request.url == url or unwanted.append(request.url))
        page.on("console", lambda message: unwanted.append(message.text))
        page.on("pageerror", lambda error: unwanted.append(error))
        page.on("dialog", lambda dialog: (unwanted.append(dialog.message), dialog.dismiss()))
        page.goto(url)
        if options.get("java_script_enabled", True):
            page.wait_for_selector("#browser")
        return page

    yield open_report
    for page in pages:
        page.close()
    assert unwanted == []
