import shutil

import pytest

from tests.integration.report.examples import build_example_report, get_tables

BROWSER_OPTIONS = [
    *("--disable-background-networking", "--disable-component-update"),
    *("--disable-sync", "--disable-quic"),
]
# Returns each text of a figure that is clipped, or is rendered smaller than 11 pixels.
FIND_ILLEGIBLE_TEXT = """[...document.querySelectorAll("svg text")].filter(text => {
    const [own, figure] = [text, text.ownerSVGElement].map(e => e.getBoundingClientRect());
    const scale = figure.width / text.ownerSVGElement.viewBox.baseVal.width;
    const size = scale * parseFloat(getComputedStyle(text).fontSize);
    return size < 11 || own.left < figure.left - 1 || own.right > figure.right + 1;
}).map(text => text.textContent)"""


@pytest.mark.system
def test_page_is_legible_on_a_phone_and_a_desktop_without_errors_or_requests(
    released_project, tmp_path
):
    from playwright.sync_api import sync_playwright

    paths = [released_project / "report.html"]
    for name in ("time_to_event", "markup", "empty"):
        paths.append(tmp_path / f"{name}.html")
        paths[-1].write_text(build_example_report(get_tables(name)).render_html())
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_OPTIONS
        )
        page, events = browser.new_page(), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: events.append(problem))
        page.on("request", lambda request: events.append(request.url))
        for path in paths:
            page.goto(path.as_uri())
            for width in (390, 1280):
                page.set_viewport_size({"width": width, "height": 900})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.evaluate(FIND_ILLEGIBLE_TEXT) == []
        assert events == [path.as_uri() for path in paths]
        assert page.pdf().startswith(b"%PDF")
