import html.parser
import itertools
import os
import shutil

import pytest

from tests.report.stages import page, stage_results
from tests.selecting import line, select

MARKUP = (
    '</pre></details></script><script>document.title = "ran"</script>'
    '<img src="missing.png" onerror="document.title = \'ran\'"> {{ 7 * 7 }} &amp;'
)
LINES = [
    line(1, 1, answer=1, question="Apples?"),
    line(2, 2, answer=1, question="Pears?"),
    line(1, 2, answer=1, question="Plums? \ud800"),
    {"id": MARKUP, "question": MARKUP, "chains": [f"{MARKUP}\nThe answer is 1."] * 2},
]
FONT_SIZES = """return [...document.querySelectorAll("svg text")].map(text => {
    const {a, b} = text.getScreenCTM();
    return Math.round(parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b));
})"""


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_markup_stays_text_and_nothing_is_loaded(tmp_path):
    assert select(tmp_path, LINES) == 0
    found = Page(tmp_path / "report.html")
    assert found.text.count(MARKUP) == 3
    assert (found.tags.count("script"), found.tags.count("svg")) == (1, 2)
    assert not found.attributes & {"src", "href", "onerror"}


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        (
            LINES,
            "The pseudo-labels are not certified; 50% of the 2 that could be checked are right.",
        ),
        ([line(1, 1)], "Nothing shows how often the pseudo-labels are right."),
        ([line(1, 1, 2, answer=1)], "The gate accepted no question."),
        ([line()], "The gate accepted no question."),
    ],
)
def test_leads_with_the_verdict(tmp_path, lines, verdict):
    assert select(tmp_path, lines) == 0
    assert f"<h1>{verdict} This run does not test" in (tmp_path / "report.html").read_text()


@pytest.fixture
def chromium(tmp_path):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["headless", "no-first-run", "host-resolver-rules=MAP * ~NOTFOUND"]
    flags += [f"user-data-dir={tmp_path / 'profile'}", *(f"disable-{name}" for name in quiet)]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.mark.slow
@pytest.mark.parametrize("sweep", [(), ("sweep.grid.gate.max_entropy=0,1",)])
def test_in_a_browser_the_sample_is_searchable_and_markup_does_not_run(chromium, tmp_path, sweep):
    def shown():
        samples = chromium.find_elements("css selector", ".sample bdi")
        return [sample.text for sample in samples if sample.is_displayed()]

    assert select(tmp_path, LINES, *sweep) == 0
    chromium.get((tmp_path / "report.html").as_uri())
    assert (len(shown()), MARKUP in shown()) == (4, True)
    chromium.find_element("id", "search").send_keys("pL")
    assert shown() == ["Apples?", "Plums? ?"]
    chromium.find_element("xpath", "//option[.='rejected']").click()
    assert shown() == ["Plums? ?"]
    assert (chromium.title, chromium.get_log("browser")) == ("Semi-CoT report", [])
    assert all(chart.size["width"] > 300 for chart in chromium.find_elements("tag name", "svg"))
    if sweep:
        chromium.find_element("link text", "seed 0").click()
        assert chromium.current_url.endswith("max_entropy=0.0,seed=0/report.html")
        others = [tmp_path / "figures/precision_coverage.svg"]
    else:  # a job with a loss chart that has a row to itself
        (folder := tmp_path / "job").mkdir()
        (folder / "report.html").write_text(page("job", stage_results(folder)["job"]))
        others = [folder / "report.html"]
    for path, width in itertools.product([tmp_path / "report.html", *others], (1300, 360)):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        chromium.get(path.as_uri())
        assert set(chromium.execute_script(FONT_SIZES)) == {12}
        if path.suffix == ".html":
            assert chromium.execute_script("return document.documentElement.scrollWidth") <= width
