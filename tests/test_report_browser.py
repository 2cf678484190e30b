"""Both pages in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import rasterio
from scenes import random_pair, write

import adraster
from adraster.pipeline import evaluation
from adraster.scoring.methods import CHANGE_METHODS

FILE_NAME = "<img src=x onerror=alert(1)> & \"é'{{7}}.tif"
BAND_NAMES = ("</title><script>alert(1)</script>", '"><img src="leak.png">', "</svg><iframe>")
FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update",
]  # fmt: skip
# The pages allow no script, so an outer page frames them at a phone's width and looks in.
PROBE = """<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">
<iframe src="report.html" width="360"></iframe><iframe src="compare.html" width="360"></iframe>
<pre id="found"></pre>
<script>
onload = () => found.textContent = JSON.stringify([0, 1].map(n => {
  const page = frames[n].document, all = query => [...page.querySelectorAll(query)];
  return {
    text: page.body.innerText,
    title: page.title,
    pictures: all("img").map(picture => picture.naturalWidth),
    active: all("script, iframe, object, embed, [onerror]").length,
    addresses: all("[src], [href]").map(e => e.getAttribute("src") ?? e.getAttribute("href"))
      .filter(to => !to.startsWith("data:") && !page.getElementById(to.slice(1))),
    fetched: frames[n].performance.getEntriesByType("resource").map(entry => entry.name),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    curves: all(".curve").map(curve => curve.getBoundingClientRect().width),
  };
}));
</script>"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What the browser found on the report and on the comparison, and what it asked for."""
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not browser:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    folder = tmp_path_factory.mktemp("pages")
    names, images = ("before.tif", FILE_NAME), random_pair(shape=(48, 60))
    pair = [write(folder / name, image) for name, image in zip(names, images, strict=True)]
    with rasterio.open(pair[1], "r+") as file:
        file.descriptions = BAND_NAMES
    adraster.change(
        *pair, folder / "change.tif", report=folder / "report.html", false_alarm_rate=0.01
    )
    with pytest.MonkeyPatch.context() as patch:  # the paper's machines take seconds each
        patch.setattr(evaluation, "CHANGE_METHODS", CHANGE_METHODS[:7])
        adraster.compare(*pair, folder / "compare.html", trim=0)
    (folder / "probe.html").write_text(PROBE)

    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        command = [browser, *FLAGS, *as_root, f"--user-data-dir={folder / 'profile'}", "--dump-dom"]
        address = f"http://127.0.0.1:{server.server_port}/probe.html"
        try:
            done = subprocess.run([*command, address], capture_output=True, timeout=120, check=True)
        finally:
            server.shutdown()
    found = re.search(r'<pre id="found">(.*?)</pre>', done.stdout.decode(), re.DOTALL)[1]
    return *json.loads(html.unescape(found)), requests


def test_pictures_load_and_curves_are_drawn(seen):
    report, comparison, _ = seen
    assert len(report["pictures"]) >= 5 and all(report["pictures"])
    assert len(comparison["curves"]) >= 5 and min(comparison["curves"]) > 200


def test_nothing_else_is_requested(seen):
    *pages, requests = seen
    assert sorted(requests) == ["/compare.html", "/probe.html", "/report.html"]
    assert [page["addresses"] + page["fetched"] for page in pages] == [[], []]


def test_names_stay_text(seen):
    for page in seen[:2]:
        assert FILE_NAME in page["text"] and FILE_NAME in page["title"]
        assert page["active"] == 0
    assert all(name in seen[0]["text"] for name in BAND_NAMES)


def test_pages_fit_a_phone(seen):
    assert [page["overflow"] for page in seen[:2]] == [0, 0]
