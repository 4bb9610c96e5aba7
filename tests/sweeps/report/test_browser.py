import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from sweeps.report import sweep_report
from tests.sweeps.report.conftest import HOSTILE, opened

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH"),
]

FRAME = '<iframe sandbox="allow-scripts" style="width: 98vw; height: 95vh"></iframe>'
SHOW = "(frame, page) => frame.src = URL.createObjectURL(new Blob([page], {type: 'text/html'}))"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def view(browser, finished):
    """Shows a sweep's report as MLflow does. No page may complain, or ask for anything."""
    page, complaints, requests = browser.new_page(offline=True), [], []
    page.on("console", complaints.append)
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))

    def show(name):
        page.set_content(FRAME)
        page.locator("iframe").evaluate(SHOW, sweep_report(opened(finished, name)).page)
        frame = page.frame_locator("iframe")
        expect(frame.locator("#tip")).to_be_attached()
        return page, frame

    yield show
    assert (complaints, [url for url in requests if not url.startswith(("blob:", "data:"))]) == ([], [])
    page.close()


def test_hostile_names_stay_text_and_each_search_has_its_own_view(view):
    _, frame = view("odd")
    expect(frame.locator("h1")).to_have_text(["odd"])
    expect(frame.locator("[data-show]").first).to_contain_text("<b>, γ")
    frame.locator("[data-show]").last.click()
    expect(frame.locator("[data-view='0']")).to_be_hidden()
    shown = frame.locator("[data-view='1']")
    assert sorted(shown.locator(".group li").all_text_contents()) == sorted(HOSTILE)
    shown.locator("image").hover(position={"x": 3, "y": 3})
    first = shown.locator(".group li").first.text_content()
    expect(frame.locator("#tip")).to_have_text(f"{first}\npredicted as {first}")
    assert frame.locator("body").evaluate("() => [window.ran, document.scripts.length]") == [None, 1]


def test_the_table_sorts_and_follows_a_drag_along_an_axis(view):
    page, frame = view("small")
    frame.get_by_role("link", name="Trials").click()
    expect(frame.locator("#parallel")).to_be_in_viewport()
    box = frame.locator(".grip").first.bounding_box()
    page.mouse.move(across := box["x"] + box["width"] / 2, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(across, box["y"] + box["height"] / 2)
    page.mouse.up()
    rows = frame.locator("#trials tbody tr:visible")
    expect(rows.locator("td:nth-child(3)")).to_have_text(["3"] * 8)
    frame.locator(".grip").first.click()
    frame.get_by_role("button", name="Trial", exact=True).click()
    assert [text.split()[0] for text in rows.all_inner_texts()] == [str(number) for number in range(19)]
