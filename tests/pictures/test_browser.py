"""A report in a real browser."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from pictures.awkward import LEVELS, SCRIPT, awkward_fit

# A page that holds the report in a frame of each width, and writes down what it finds there.
_PROBE = """<body><script>
const found = [];
for (const width of [360, 1100]) {
  const frame = Object.assign(document.createElement("iframe"), {src: "report.html", width, height: 800});
  frame.onload = () => {
    const page = frame.contentDocument, images = [...page.images];
    found.push({
      title: page.title, text: page.body.innerText, images: images.length,
      broken: images.filter(image => !image.naturalWidth).length,
      least_scale: Math.min(...images.map(image => image.width / image.naturalWidth)),
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      foreign: page.querySelectorAll("script, b, [onerror], [href], [src]:not([src^='data:'])").length,
      fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    });
    document.body.dataset.found = JSON.stringify(found);
  };
  document.body.append(frame);
}
</script>"""
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --allow-file-access-from-files --dump-dom"
)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("browser") / "report.html"
    awkward_fit().report(path)
    return path


def test_names_in_the_images_are_text(report):
    images = [base64.b64decode(text) for text in re.findall(r'base64,(.*?)"', report.read_text("utf-8"))]
    nodes = [node for image in images for node in ElementTree.fromstring(image).iter()]
    assert {"_g ($a_^$)", "_g (東京)", "$x$ <b>"} <= {node.text for node in nodes}
    assert not [node for node in nodes if node.tag.endswith("script")]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_fits_a_phone_and_a_desk_and_keeps_names_as_text(report):
    (probe := report.with_name("probe.html")).write_text(_PROBE)
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *_FLAGS.split(), *as_root, f"--user-data-dir={report.parent / 'profile'}", probe.as_uri()]
    output = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    views = json.loads(html.unescape(re.search('data-found="(.*?)"', output)[1]))
    assert len(views) == 2
    for view in views:
        assert view["title"] == "A model of </title> $y$"
        assert all(level in view["text"] for level in [SCRIPT, *LEVELS])
        assert view["images"] > 8
        assert view["least_scale"] > 0.6
        assert [view[name] for name in ("broken", "overflow", "foreign", "fetched")] == [0, 0, 0, 0]
