"""The HTML report in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
# Chromium has a least window width, so the report is measured in a frame as wide as a phone.
PROBE = """
<iframe style="width: 360px; height: 700px; border: 0" srcdoc="{report}"></iframe><pre></pre>
<script>
addEventListener("load", () => {{
  const page = frames[0].document, table = page.getElementById("summary");
  const column = (index) => [...table.tBodies[0].rows].map((row) => row.cells[index].textContent);
  const sortedBy = (index) => {{
    table.tHead.rows[0].cells[index].querySelector("button").click();
    return column(index);
  }};
  page.querySelectorAll("details").forEach((details) => (details.open = true));
  document.querySelector("pre").textContent = JSON.stringify({{
    names: column(0),
    rising: sortedBy(1),
    falling: sortedBy(1),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    hidden: table.parentNode.scrollWidth - table.parentNode.clientWidth,
    images: [...page.images].map((image) => image.naturalWidth > 0),
    injected: page.querySelectorAll("main b, main script, main a").length,
    fetched: frames[0].performance.getEntriesByType("resource").length,
  }});
}});
</script>
"""


def chromium(folder, *words):
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    command = [CHROMIUM, *FLAGS.split(), *as_root, f"--user-data-dir={folder / 'profile'}", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout


def test_it_sorts_fits_a_phone_and_needs_nothing_else(crowded, names, tmp_path):
    probe = tmp_path / "probe.html"
    probe.write_text(PROBE.format(report=html.escape((crowded / "report.html").read_text())))
    dom = chromium(tmp_path, "--dump-dom", probe.as_uri())
    seen = json.loads(html.unescape(re.search(r"</iframe><pre>(.*?)</pre>", dom, re.S)[1]))
    rising, falling = (
        [float(text.replace(",", "")) for text in seen[key]] for key in ("rising", "falling")
    )
    assert sorted(seen["names"]) == sorted(["none", *names])
    assert seen["hidden"] == 0
    assert rising == sorted(rising) == falling[::-1]
    assert (seen["overflow"], seen["injected"], seen["fetched"], seen["images"]) == (
        0,
        0,
        0,
        [True] * 2,
    )


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_the_last_column_of_the_widest_table_is_printed(crowded, tmp_path):
    chromium(
        tmp_path, f"--print-to-pdf={tmp_path / 'report.pdf'}", (crowded / "report.html").as_uri()
    )
    text = subprocess.check_output(
        ["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True
    )
    assert re.search(r"fam +31,262\.25 .* 86\.56 +767 +110", text)
