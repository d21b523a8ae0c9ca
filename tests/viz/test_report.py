import html
import json
import re
import shutil
import subprocess

import pytest
from viz_kernels import MARKUP, launch_stream, launched

from npusim import viz
from npusim.viz import State, raster, report

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
# What a probe can do: places are shares of a canvas, from its left and its foot.
HANDS = """
const text = (query) => [...document.querySelectorAll(query)].map((element) => element.textContent.trim());
function send(id, type, x, y = 0.5, extra = {}) {
  const canvas = document.getElementById(id), box = canvas.getBoundingClientRect();
  const where = { clientX: box.left + x * box.width, clientY: box.bottom - y * box.height, ...extra };
  canvas.dispatchEvent(new (type === "wheel" ? WheelEvent : PointerEvent)(type, where));
}
const hover = (id, x, y) => (send(id, "pointermove", x, y), text("#tip")[0]);
function colour(id, x, y) {
  const canvas = document.getElementById(id);
  const pixel = canvas.getContext("2d").getImageData(x * canvas.width, (1 - y) * canvas.height, 1, 1).data;
  return "#" + [...pixel].map((byte) => byte.toString(16).padStart(2, "0")).join("").replace(/ff$/, "");
}
"""


def page_of(run, folder, **options):
    viz.write_report(run, folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def browse(run, folder, probe):
    """What the JavaScript `probe` returns on the loaded page, which must raise no error and fetch nothing."""
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")
    listen = "<script>const errors = []; onerror = (message) => errors.push(message);</script>"
    ask = f"""<script>{HANDS} onload = () => {{
        let answer; try {{ answer = (() => {{ {probe} }})(); }} catch (error) {{ errors.push(`${{error}}`); }}
        document.body.textContent = JSON.stringify([answer, errors, performance.getEntriesByType("resource")]);
    }};</script>"""
    page = page_of(run, folder).replace("<head>", f"<head>{listen}").replace("</body>", f"{ask}</body>")
    (folder / "probed.html").write_text(page, encoding="utf-8")
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --window-size=1400,1000 --dump-dom"
    command = [CHROMIUM, *flags.split(), f"--user-data-dir={folder}/profile", (folder / "probed.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True).stdout
    answer, errors, fetched = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert errors == fetched == []
    return answer


def test_markup_in_a_name_stays_text(tmp_path):
    probe = """return {hit: window.hit ?? null, images: document.images.length, tip: hover("map0", 0.9, 0.5),
        lane: text(".names .lane"), finding: text("#findings h3"),
        source: text(".source .here"), lines: text("#lines code")}"""
    page, name = browse(launched("marked_up"), tmp_path, probe), f"b[{MARKUP!r}]"
    assert (page["hit"], page["images"]) == (None, 0)
    assert page["tip"].startswith(f"{name}: loading\n256 B in 0x0 to 0x100")
    assert page["lane"][0].startswith("b['</script><img")
    assert page["finding"][0].startswith(f"error[race] `{name}`")
    for lines in (page["source"], page["lines"]):
        assert any(line.endswith('# <img src=x onerror="window.hit=1"> 载入') for line in lines)


def test_hover_and_zoom(tmp_path):
    probe = """
        const steps = [0.125, 0.375, 0.625, 0.875], ranges = [], note = () => ranges.push(text("#range")[0]);
        const seen = {colours: steps.map((x) => colour("map0", x, 0.05)), map: steps.map((x) => hover("map0", x, 0.05)),
            curve: hover("curves0", 0.625), pipe: hover("pipe1", 0.625), ranges};
        send("map0", "pointerdown", 0.5); send("map0", "pointerup", 1); note();
        seen.zoomed = colour("map0", 0.25, 0.05);
        document.getElementById("left").click(); note();
        send("map0", "dblclick", 0.5); note();
        for (let i = 0; i < 3; i++) send("map0", "wheel", 0, 0.5, {deltaY: -40, ctrlKey: true});
        note();
        return seen;"""
    page = browse(launched("add", timing=False), tmp_path, probe)
    states = [State.LOADING, State.READY, State.IN_USE, State.IDLE]
    assert page["colours"] == [raster.COLOURS[state] for state in states]
    assert [tip.split("\n")[0] for tip in page["map"]] == [f"left: {state!s}" for state in states]
    assert "3,072 B reserved\n1,536 B live" in page["curve"]
    assert page["pipe"].endswith("asc.add(total, left, right, 128)")
    assert page["ranges"] == [f"{span} instructions" for span in ("2 to 4", "1 to 3", "0 to 4", "0 to 2")]
    assert page["zoomed"] == raster.COLOURS[State.IN_USE]


def test_a_long_launch_has_an_overview(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_RECTANGLES", 100)
    probe = 'draw(); return [colour("map0", 0.7, 0.1), hover("map0", 0.7, 0.1), data.records.start.length]'
    shade, tip, records = browse(launch_stream(tiles=200), tmp_path, probe)
    assert len(shade) == 7 and shade != "#ffffff"  # opaque, and not blank
    assert tip.startswith("loaded[0]") and records <= 100


def test_sections(tmp_path):
    page = page_of(launch_stream(tiles=6, tile=2048), tmp_path)
    assert "Passed:</b> no findings." in page and "limited by" in page
    assert re.search(r"GM → UB<td>48 KiB", page)
    assert re.search(r"asc\.exp\(z_local, x_local, tile\)</code>\s*<td class=\"text\">vector V<td>6\s", page)
    assert not re.search(r"https?:|url\(|@import", page)


@pytest.mark.parametrize(
    ("name", "comparison", "verdict"),
    [
        ("racy", None, "Failed:</b> racy has an error (race) at viz_kernels.py:"),
        ("stuck", None, ", and stopped early;"),
        ("idle", None, "Not checked:</b> findings were ignored (portability)."),
        ("add", {"passed": False, "max_abs_error": 0.25}, "Failed:</b> the result does not match"),
    ],
)
def test_verdicts(tmp_path, name, comparison, verdict):
    assert verdict in page_of(launched(name), tmp_path, comparison=comparison)


def test_a_finding_comes_with_its_source_and_fix(tmp_path):
    run = launched("racy")
    page = html.unescape(page_of(run, tmp_path))
    marked = re.findall(r'<span class="here"><i>\d+</i> *(.*?)</span>', page)
    assert marked == ["asc.muls(tile, tile, 2.0, 64)  # too early", "asc.data_copy(tile, in_gm(x), 64)"]
    assert run.findings[0].fix in page
