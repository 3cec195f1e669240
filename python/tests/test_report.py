"""The HTML report, as a browser builds it."""

import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

import lshdb

HOSTILE = "</title></td><script>document.title='ran'</script><img src=x> &amp; \"'"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Page(HTMLParser):
    """Each element's tag, attributes and section, and all the text."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.texts, self.section = [], [], None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        if tag == "section":
            self.section = dict(attrs)["id"]
        self.elements.append((tag, dict(attrs), self.section))

    def handle_data(self, data):
        self.texts.append(data)

    def count(self, tag, section):
        return sum((name, place) == (tag, section) for name, _, place in self.elements)


@pytest.fixture
def load(tmp_path):
    """Opens a file in Chromium, and returns the page that it made of it and what it logged."""
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        (pytest.fail if os.environ.get("LSHDB_REQUIRE_TOOLS") else pytest.skip)("chromium is not on the PATH")
    # Chromium refuses to start its sandbox as root.
    sandbox = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []

    def run(file):
        profile = f"--user-data-dir={tmp_path / 'profile'}"
        arguments = [browser, *FLAGS, *sandbox, profile, "--enable-logging=stderr", "--dump-dom", file.as_uri()]
        ran = subprocess.run(arguments, capture_output=True, encoding="utf-8", timeout=120, check=True)
        return Page(ran.stdout), ran.stderr

    return run


def test_the_report_shows_its_plots_and_advice_and_keeps_users_text_as_text(load, vectors, tmp_path):
    path, report = tmp_path / "<img src=y>&é.lsh", tmp_path / "report.html"
    ids = [f"{HOSTILE}{row}" for row in range(len(vectors))]
    lshdb.build(path, vectors, metric="cosine", family="hyperplane", ids=ids, meta={HOSTILE: HOSTILE})
    evaluation = lshdb.open(path).eval(vectors + 1, route="buckets", compare=True, report=report)
    page, log = load(report)

    assert {*evaluation["advice"], str(path), HOSTILE, f"meta {HOSTILE}"} <= set(page.texts)
    assert [page.count("svg", section) for section in ("recall", "curve", "bits", "buckets")] == [1] * 4
    assert page.count("circle", "recall") == len(evaluation["ladder"])
    assert page.count("circle", "curve") == 2 * len(evaluation["collisions"])
    assert page.count("rect", "buckets") == sum(count > 0 for count in evaluation["info"]["buckets"]["histogram"])
    assert page.count("rect", "bits") > 1
    assert page.count("tr", "drift") == 1 + len(evaluation["drift"]["signs"])
    assert page.count("tr", "families") == 1 + len(evaluation["comparison"]["contenders"])

    # Nothing runs and nothing is fetched, and the browser has no complaint.
    for tag, attributes, _ in page.elements:
        assert tag not in ("script", "img", "link")
        assert not attributes.keys() & {"src", "href"}
    assert "CONSOLE" not in log
