import json
import os
import shutil
from pathlib import Path

import pytest

from tests.report.folders import Page, add_metrics, report, write_run
from tests.support.running import execute

MARKUP = '</script><u>"&lt;%{x}'
FOLDER = "<u>&amp;"
# Uses the page as a reader would, and leaves what it saw as the only content.
READER = """<script>
drawn.then(async () => {
  const plot = document.querySelector(".plot"), seen = {}, all = (selector) => [...document.querySelectorAll(selector)];
  const settle = () => new Promise((resolve) => setTimeout(resolve, 200));
  const shown = () => [...new Set(plot.data.filter((trace) => trace.visible !== false).map((trace) => trace.rank))];
  seen.undrawn = all("figure").filter((figure) => !figure.querySelector(".trace")).length;
  Plotly.Fx.hover(plot, [{ curveNumber: plot.data.length - 1, pointNumber: 1 }]);
  await settle();
  seen.hover = document.querySelector(".hovertext").textContent;
  Plotly.downloadImage = Plotly.toImage;
  const saved = decodeURIComponent((await document.querySelector("figcaption button").onclick()).split(",")[1]);
  const svg = new DOMParser().parseFromString(saved, "image/svg+xml");
  seen.legend = [...svg.querySelectorAll(".legendtext")].map((text) => text.textContent);
  document.querySelector("[data-rank]").click();
  await settle();
  seen.shown = shown();
  all(".groups th.number button").slice(0, 1).forEach((score) => { score.click(); score.click(); });
  seen.order = all(".groups td:first-child").map((cell) => cell.textContent);
  seen.requests = performance.getEntriesByType("resource").length;
  document.body.textContent = JSON.stringify(seen);
});
</script>"""


@pytest.fixture
def page():
    write_run(f"{FOLDER}/a{FOLDER}", [5, 6], kwargs={"map": MARKUP}, env=MARKUP, status="failed", reason=MARKUP)
    write_run(f"{FOLDER}/b", kwargs={"map": "plain"}, env=MARKUP)
    add_metrics(f"{FOLDER}/b", steps=2000, seconds=2, **{f"info/{MARKUP}": 1})
    return report(FOLDER)


def test_markup_stays_text_in_the_page(page):
    assert "u" not in page.tags
    assert page.column("groups", "env.kwargs.map") == [MARKUP, "plain"]
    assert page.column("runs", "Folder") == [f"a{FOLDER}", "b"]
    assert f"failed {MARKUP}" in page.text and f"info/{MARKUP}" in page.charts


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_works_in_a_browser(page):
    Path("read.html").write_text(page.source + READER)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --virtual-time-budget=20000 --dump-dom" + " --no-sandbox" * (not os.geteuid())
    done = execute("chromium", *flags.split(), f"--user-data-dir={Path.cwd()}/profile", Path("read.html").absolute())
    text = Page(done.stdout).text
    assert json.loads(text[text.index('{"undrawn') :]) == {
        "undrawn": 0,
        "hover": f"map={MARKUP}6 at 2,000",
        "legend": [f"map={MARKUP}", "map=plain"],
        "shown": [2],
        "order": ["2", "1"],
        "requests": 0,
    }
