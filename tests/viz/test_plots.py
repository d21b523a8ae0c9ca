import itertools
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from viz_kernels import LAUNCHES, launch_stream, launched

import npusim
from npusim import asc, viz
from npusim.viz import State, raster


def panels(figure):
    return {axes.get_label(): axes for axes in figure.axes}


def texts(figure):
    """Every text that was placed, with its box on the page."""
    figure.draw_without_rendering()
    placed = [*figure.texts, *(text for axes in figure.axes for text in axes.texts)]
    placed += [text for legend in figure.legends for text in legend.findobj(Text)]
    return [(text.get_text(), text.get_window_extent()) for text in placed if text.get_text() and text.get_visible()]


def assert_legible(figure):
    boxes = texts(figure)
    for text, box in boxes:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
    for (text, box), (other, other_box) in itertools.combinations(boxes, 2):
        assert not box.padded(-1.5).overlaps(other_box), (text, other)


def test_the_map_is_coloured_by_state():
    figure = viz.plot(launched("add", timing=False))
    axes = panels(figure)["UB map, vector core 0"]
    pixels = axes.images[0].get_array()
    row = pixels[len(pixels) // 20]  # in the lower half of `left`
    shown = [row[int(len(row) * (step + 0.5) / 4)].tolist() for step in range(4)]
    expected = [raster.COLOURS[state] for state in (State.LOADING, State.READY, State.IN_USE, State.IDLE)]
    assert shown == [list(bytes.fromhex(colour[1:])) for colour in expected]
    assert {"left", "right", "total", "peak 1.5 KiB live at instruction 3: left 512 B, right 512 B, total 512 B"} <= {
        text for text, _ in texts(figure)
    }


def test_all_panels_share_the_time_axis():
    figure = viz.plot(launched("matmul"), memories=["l0c", "L1"])
    assert [name.split()[0] for name in panels(figure)] == ["L1", "L1", "L0C", "L0C", "pipes"]
    figure.axes[-1].set_xlim(0.6, 0.7)
    assert {axes.get_xlim() for axes in figure.axes} == {(0.6, 0.7)}


@pytest.mark.parametrize("name", LAUNCHES)
def test_no_text_is_cut_off_or_covered(name):
    assert_legible(viz.plot(launched(name)))


def test_hundreds_of_buffers_share_lanes():
    @asc.jit
    def crowded():
        tiles = {}
        for i in range(300):
            tiles[i] = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, i * 256, 64)
            asc.duplicate(tiles[i], 0.0, 64)

    with npusim.Device(check=False):
        figure = viz.plot(crowded[1]())
    assert_legible(figure)
    assert "300 × tiles" in dict(texts(figure))


def test_a_long_launch_is_averaged_beside_a_close_up():
    with npusim.Device(check=False, values=False):
        run = launch_stream(tiles=4000, tile=64)
    figure = viz.plot(run)
    whole, close_up = (panels(figure)[f"pipes{suffix}"] for suffix in ("", ", close-up"))
    assert whole.get_xlim() == (0, run.time_us)
    assert 4 < np.ptp(close_up.get_xlim()) / (run.time_us / 4000) < 16  # tiles
    assert_legible(figure)
    # The height of a pipe's bar is the share of the time for which it is busy.
    track = whole.images[0].get_array()[-raster.TRACK_ROWS :, 30]
    loading = (track == list(bytes.fromhex(raster.COLOURS[State.LOADING][1:]))).all(1).sum()
    assert loading / 18 == pytest.approx(run.diagnosis.pipes["vector MTE2"], abs=0.07)


def test_a_peak_narrower_than_a_pixel_is_kept():
    time, values = np.array([0, 4.0, 4.001, 10]), np.array([10, 1010, 10, 0])
    mean, most = raster.envelope(time, values, np.array([0, 2, 4, 6, 10.0]))
    assert most.tolist() == [10, 10, 1010, 10]
    assert mean == pytest.approx([10, 10, 10.5, 10])


# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
    "tritanopia": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.3039]],
    "greyscale": [[0.2126, 0.7152, 0.0722]] * 3,
}


@pytest.mark.parametrize("vision", VISION)
def test_states_stay_apart_for_colour_blind_readers(vision):
    rgb = np.array([to_rgb(colour) for colour in raster.COLOURS.values()])
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    seen = np.clip(linear @ np.transpose(VISION[vision]), 0, 1)
    to_xyz = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
    x, y, z = np.cbrt(seen @ to_xyz.T / to_xyz.sum(1)).T
    lab = np.column_stack([116 * y, 500 * (x - y), 200 * (y - z)])
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(lab, 2)) > 9  # four just noticeable differences


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.svg", b"<?xml")])
def test_formats(tmp_path, name, start):
    viz.plot(launched("add"), tmp_path / name)
    assert [(path.name, path.read_bytes()[: len(start)]) for path in tmp_path.iterdir()] == [(name, start)]


def test_a_name_is_text_whatever_the_users_matplotlib_settings(tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        viz.plot(launched("marked_up"), tmp_path / "a.svg")
        assert matplotlib.rcParams["font.size"] == 30
    tree = ElementTree.parse(tmp_path / "a.svg")
    assert any(text.startswith("b['</script><img") for text in tree.getroot().itertext())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"path": "a.jpg"}, "must end in one of .png"),
        ({"path": "missing/a.png"}, "there is no folder missing"),
        ({"window": (2, 1)}, "from an earlier time to a later one"),
        ({"window": (0, float("nan"))}, "from an earlier time to a later one"),
        ({"window": (50, 60)}, "outside the launch"),
        ({"memories": ["L2"]}, "unknown memory 'L2'"),
        ({"memories": "L1"}, "nothing is reserved in L1"),
    ],
)
def test_bad_requests(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(npusim.InputError, match=words):
        viz.plot(launched("add"), **options)
    assert not list(tmp_path.iterdir())


def test_jupyter_shows_a_run_and_a_figure():
    run = launched("marked_up")
    html = DisplayFormatter().format(run)[0]["text/html"]
    assert "error[race]" in html and "&lt;/script&gt;&lt;img" in html
    assert html.count("<img") == html.count('<img src="data:image/png;base64,') == 1
    assert "image/png" in DisplayFormatter().format(viz.plot(run))[0]
