"""Each probe runs in Chromium in the light theme, and in Firefox in the dark one, in a window of 800 px."""

import numpy as np
import pytest
from browsers import browse
from viz_kernels import MARKUP, launch_stream, launched

from npusim import viz
from npusim.viz import raster, report

# What a probe can do. Places are shares of a canvas, from its left and its foot.
HANDS = """
const rest = async () => { for (let seen; seen !== settled; ) await (seen = settled); };
const one = (query) => document.querySelector(query);
const text = (query) => all(query).map((element) => element.textContent.replace(/\\s+/g, " ").trim());
function send(query, type, x, y = 0.5, extra = {}) {
  const box = one(query).getBoundingClientRect();
  const where = { clientX: box.left + x * box.width, clientY: box.bottom - y * box.height, bubbles: true, ...extra };
  one(query).dispatchEvent(new (type === "wheel" ? WheelEvent : PointerEvent)(type, where));
  return rest();
}
const hover = (query, x, y) => (send(query, "pointermove", x, y), one("#tip").textContent);
const tap = (query, x, y) => (send(query, "pointerdown", x, y), send(query, "pointerup", x, y));
const click = (query) => (one(query).click(), rest());
async function keys(...names) {
  for (const key of names) {
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    await rest();
  }
}
function colour(query, x, y) {
  const canvas = one(query);
  const pixel = canvas.getContext("2d").getImageData(x * canvas.width, (1 - y) * canvas.height, 1, 1).data;
  return "#" + [...pixel].map((byte) => byte.toString(16).padStart(2, "0")).join("").replace(/ff$/, "");
}
const drawn = () => text(".pipes h3");
const focused = () => document.activeElement.ariaLabel ?? document.activeElement.id;
await rest();
"""
PROBES = {}


def probing(runs, script, **limits):
    """The test gets what `script` returned on the report of `runs()`, and those runs."""

    def register(test):
        PROBES[test.__name__] = runs, script, limits
        return test

    return register


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    path, made = tmp_path_factory.mktemp("pages") / "report.html", {}
    for name, (make, script, limits) in PROBES.items():
        with pytest.MonkeyPatch.context() as patch:
            for limit, value in limits.items():
                patch.setattr(report, limit, value)
            viz.write_report(runs := make(), path)
        probe = f"const seen = {{}}; {{ {HANDS} {script} }} seen.overflow = document.body.scrollWidth - innerWidth;"
        made[name] = runs, path.read_text("utf-8"), f"{probe} seen.width = innerWidth; return seen;"
    return made


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def answers(request, pages, tmp_path_factory):
    probes, dark = [page[1:] for page in pages.values()], request.param == "firefox"
    found = browse(request.param, tmp_path_factory.mktemp(request.param), probes, width=800, dark=dark)
    return dict(zip(pages, found, strict=True)), dark


@pytest.fixture
def seen(request, answers):
    """No page may raise an error, fetch anything or be wider than its window."""
    answer, errors, fetched = answers[0][request.node.originalname]
    assert errors == fetched == []
    assert answer["overflow"] <= 0 and answer["width"] <= 800
    return answer


@pytest.fixture
def run(request, pages):
    return pages[request.node.originalname][0]


@probing(
    lambda: [launched("racy"), launched("marked_up")],
    """await click('[data-launch="1"]');
    seen.tip = hover("[data-map]", 0.9, 0.5);
    await click("#findings [data-finding]");
    Object.assign(seen, {hit: window.hit ?? null, images: document.images.length, finding: text("#findings h3"),
        owner: text(".owners td")[0], lines: [".source .here", "#lines code", "#picked code"].map(text)});""",
)
def test_markup_in_a_name_stays_text(seen):
    name = f"b[{MARKUP!r}]"
    assert (seen["hit"], seen["images"], seen["owner"]) == (None, 0, name)
    assert seen["finding"][0].startswith(f"1 error[race] `{name}`")
    for lines in seen["lines"]:
        assert any(line.endswith('# <img src=x onerror="window.hit=1"> 载入') for line in lines)


@probing(
    lambda: launched("add", timing=False),
    """const steps = [0.125, 0.375, 0.625, 0.875], map = "[data-map]", note = () => seen.ranges.push(text("#range")[0]);
    Object.assign(seen, {painted: steps.map((x) => colour(map, x, 0.05)), map: steps.map((x) => hover(map, x, 0.05)),
        curve: hover("[data-curves]", 0.625), pipe: hover('[data-pipe="1"]', 0.625), ranges: [], colours});
    send(map, "pointerdown", 0.5); await send(map, "pointerup", 1); note();
    seen.zoomed = colour(map, 0.25, 0.05);
    await click('[data-key="ArrowLeft"]'); await click('[data-key="ArrowLeft"]'); note();
    await send(map, "dblclick", 0.5); note();
    for (let i = 0; i < 3; i++) await send(map, "wheel", 0, 0.5, {deltaY: -40, ctrlKey: true});
    note();
    seen.paper = getComputedStyle(document.body).backgroundColor;""",
)
def test_hover_zoom_and_theme(seen, answers):
    states, colours = ["loading", "ready", "in use", "idle"], seen["colours"]
    assert seen["painted"] == [colours[state.replace(" ", "-")] for state in states]
    assert [tip.split("\n")[0] for tip in seen["map"]] == [f"left: {state}" for state in states]
    assert "3,072 B reserved\n1,536 B live" in seen["curve"]
    assert seen["pipe"].endswith("asc.add(total, left, right, 128)")
    assert seen["ranges"] == [f"{span} instructions" for span in ("2 to 4", "1 to 3", "0 to 4", "0 to 2")]
    assert seen["zoomed"] == colours["in-use"]
    assert seen["paper"] == ("rgb(21, 24, 28)" if answers[1] else "rgb(255, 255, 255)")
    assert answers[1] or all(colours[str(state).replace(" ", "-")] == each for state, each in raster.COLOURS.items())


@probing(
    lambda: launch_stream(tiles=3000, tile=256, cores=3),
    """one("#cores").focus();
    for (let i = 0; i < 3; i++) await keys("ArrowDown");
    seen.core = drawn();
    show(launch.cores[2].end - 3, launch.cores[2].end); await rest();
    one('[data-pipe="1"]').focus();
    await keys(..."n".repeat(30));
    await keys("Enter");
    seen.picked = text("#picked p"), seen.range = [from, to];
    seen.colours = [colour('[data-pipe="1"]', 0.5, 0.8), colour("#cores", 0.5, 0.19), colours["in-use"]];
    seen.live = [0.1, 0.5, 0.9].map((x) => hover("[data-curves]", x));
    await keys("ArrowDown"); seen.below = focused();
    await keys("0", "Escape"); seen.cleared = [text("#picked")[0], from];""",
)
def test_keys_reach_the_last_instruction_of_the_last_core(seen, run):
    records, timeline = run._stream.records(), run._timeline
    last = np.flatnonzero((records["core"] == 2) & (records["pipe"] == 1) & (timeline.busy > 0))[-1]
    assert seen["core"] == ["vector core 2"]
    assert seen["picked"][0].startswith("vector core 2, V: exp at ")
    assert float(seen["picked"][0].split(" at ")[1].split()[0]) == pytest.approx(timeline.start[last], abs=0.001)
    assert "1,024 B of loaded[1] as x_local in UB" in seen["picked"][0] and "asc.exp(" in seen["picked"][1]
    assert seen["range"][0] < timeline.end[last] < seen["range"][1] < seen["range"][0] + 1
    assert len(set(seen["colours"])) == 1
    ub = viz.occupancy(run, "UB", 2)
    for share, tip in zip((0.1, 0.5, 0.9), seen["live"], strict=True):
        assert f"\n{ub.live[np.searchsorted(ub.time, np.interp(share, (0, 1), seen['range'])) - 1]:,} B live" in tip
    assert seen["below"] == "1,000 instructions of vector core 2, MTE3" and seen["cleared"] == ["", 0]


@probing(
    lambda: launched("neighbours"),
    """seen.opened = drawn();
    await tap("#cores", 0.5, 0.9); seen.chosen = drawn();
    await click('#findings [data-mention="1"]');
    Object.assign(seen, {both: drawn(), focus: focused(), told: text("#picked p"), arrows: all("#links .head").length});
    const badge = one("#mark-0-1-0").getBoundingClientRect(), track = document.activeElement.getBoundingClientRect();
    seen.badge = [badge.top > track.top, badge.bottom < track.bottom];
    seen.time = from + ((badge.right + 2 - track.left) / track.width) * (to - from);
    await click("#picked [data-table]"); seen.row = text("#lines .picked code");
    await click("#lines .picked .badge"); seen.card = focused();""",
)
def test_a_race_is_drawn_on_both_cores_and_linked_both_ways(seen, run):
    records, timeline = run._stream.records(), run._timeline
    third_store = np.flatnonzero((records["core"] == 1) & (records["pipe"] == 5) & (timeline.busy > 0))[2]
    assert seen["opened"] == seen["both"] == ["vector core 1", "vector core 3"] and seen["chosen"] == ["vector core 0"]
    assert (seen["focus"], seen["badge"], seen["arrows"]) == ("6 instructions of vector core 1, MTE3", [True, True], 2)
    assert seen["time"] == pytest.approx(timeline.end[third_store] - timeline.busy[third_store], abs=0.01)
    assert "# written" in seen["told"][1] and seen["row"][0].endswith("# written") and seen["card"] == "finding0"


@probing(
    lambda: [launched("circle"), launched("stuck"), launched("overfull"), launched("idle")],
    """const look = () => ({cores: drawn(), words: text("#links text"), arrows: all("#links .head").length});
    seen.circle = look();
    await click('[data-launch="1"]'); seen.stuck = look();
    seen.top = ['[data-pipe="1"]', "#links .waits:not(:first-child)"].map((q) => one(q).getBoundingClientRect().top);
    await click('[data-launch="2"]');
    seen.full = [text(".names .error span"), ...[0.3, 0.99].map((y) => colour("[data-map]", 0.99, y)), colours.paper];
    await click('[data-launch="3"]'); seen.idle = text("#detail p");
    await click('[data-launch="0"]'); seen.again = look();""",
)
def test_deadlocks_and_a_full_memory_among_several_launches(seen):
    cores = ["cube core 0", "vector core 0", "vector core 1"]
    assert seen["circle"] == seen["again"] == {"cores": cores, "words": ["waits for ever"] * 3, "arrows": 8}
    assert seen["stuck"] == {"cores": ["vector core 0"], "words": ["waits for ever", "never sets it"], "arrows": 1}
    assert seen["top"][0] == pytest.approx(seen["top"][1], abs=2)
    names, fitting, beyond, paper = seen["full"]
    assert names == ["computed[1]"] and fitting == paper != beyond
    assert "It ran no instruction." in seen["idle"]


@probing(
    lambda: launch_stream(tiles=7, cores=2),
    """const column = (n) => all(`#lines td:nth-child(${n})`).map((cell) => cell.dataset.value ?? cell.textContent);
    await click("#lines th:nth-child(5) button"); seen.falling = column(5).map(Number);
    await click("#lines th:nth-child(5) button"); seen.rising = column(5).map(Number);
    all("#lines tr").find((row) => row.textContent.includes("asc.exp")).querySelector("button").click(); await rest();
    seen.focus = focused(), seen.told = text("#picked p")[0];""",
)
def test_the_line_table_is_whole_sorts_and_leads_to_its_instructions(seen, run):
    assert seen["rising"] == pytest.approx(sorted(line.busy_us for line in run.diagnosis.lines), rel=1e-4)
    assert seen["falling"] == seen["rising"][::-1]
    assert seen["focus"] == "4 instructions of vector core 0, V" and seen["told"].startswith("vector core 0, V: exp")


@probing(
    lambda: launch_stream(tiles=24, tile=8192, depth=1),
    """seen.cause = text("#cause0")[0], seen.bounds = text("#bounds td:first-child");
    await click("#cause0 [data-line]"); seen.told = text("#picked code")[0];""",
)
def test_a_cause_has_its_gain_and_leads_to_its_line(seen, run):
    cause = run.diagnosis.causes[0]
    assert all(part in seen["cause"] for part in (cause.cause, f"saves {cause.saves_us:.2f} µs", cause.fix))
    assert seen["told"] == cause.source and seen["bounds"] == list(run.diagnosis.bounds_us)


@probing(
    lambda: launch_stream(tiles=40, cores=2),
    """await click('[data-key="+"]'); await tap("#cores", 0.5, shown[0] ? 0.9 : 0.1);
    seen.notices = text(".notice"), seen.drawn = drawn();
    const loads = (x) => colour("#cores", x, shown[0] ? 0.42 : 0.92) === colours.loading;
    seen.shades = [0.2, 0.3, 0.4, 0.5, 0.6].some(loads);""",
    MOST_RECORDS=5000,
)
def test_past_the_limit_a_core_is_averaged_and_the_page_says_so(seen):
    assert "up to 5,000 instructions" in seen["notices"][0] and "--core N" in seen["notices"][0]
    assert "no room for the instructions of vector core" in seen["notices"][1] and seen["drawn"] == []
    assert seen["shades"]
