import resource

import numpy as np
import pytest
from command_line import in_process_of_its_own, run_npusim
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim import asc
from npusim.kernels.binding import bind
from npusim.kernels.explanations import Copy, Role, explain

BEFORE, PAD = 254, 255


@asc.jit
def load_over(src, image, size, call: asc.ConstExpr):
    ub = asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, 0, size)
    asc.data_copy(ub, bind(image), size)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    call(ub, bind(src))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(bind(image), ub, size)


@settings(max_examples=40)
@given(
    fields=st.tuples(st.integers(1, 3), st.integers(1, 70), st.integers(0, 9), st.integers(0, 2)),
    left=st.sampled_from([0, 5]),
    right=st.sampled_from([0, 3, 32]),
)
def test_each_byte_gets_what_its_role_says(fields, left, right):
    def call(dst, src):
        asc.data_copy_pad(dst, src, asc.DataCopyParams(*fields), asc.DataCopyPadParams(True, left, right, PAD))

    source, target = explain(Copy("", call, np.dtype(np.uint8), right_padding=right)).sides
    src, drawn = np.arange(250, dtype=np.uint8), []
    for read, written in zip(source.rows.values(), target.rows.values(), strict=True):
        data = src[read[0].start : read[0].end].tolist()
        fills = {Role.LEFT: PAD, Role.RIGHT: PAD, Role.DUMMY: PAD if left or right else data[0], Role.UNWRITTEN: BEFORE}
        for span in written:
            assert span.start == len(drawn)
            drawn += data if span.role is Role.DATA else [fills[span.role]] * (span.end - span.start)
    image = np.full(len(drawn), BEFORE, np.uint8)
    with npusim.Device():
        load_over[1](src, npusim.workspace(image), image.size, call)
    assert image.tolist() == drawn


@pytest.mark.parametrize(
    ("arguments", "status", "parts"),
    [
        (
            "DataCopyPad --blockLen 40 --is-pad --left-padding 2 --right-padding 3 --padding-value -1",
            0,
            ["|LLLL" + "#" * 28 + "|" + "#" * 12 + "RRRRRR" + "d" * 14 + "|", "dummy: -1.0", "nothing against"],
        ),
        ("data-copy-pad --block-len 40 --is-pad", 0, ["dummy: copies of the row's first element"]),
        ("data-copy-pad --block-len 40 --right-padding 1", 0, ["right padding: undefined", "error[undefined]"]),
        ("data-copy-pad --block-len 40 --direction out", 0, ["40 B copied + 24 B rest of the block, discarded"]),
        ("data-copy-pad --block-len 40 --dst-offset 3", 1, ["error[alignment]"]),
        ("data-copy --count 1000", 1, ["16 B asked for, but not copied", "error[granularity]"]),
        ("data-copy --count 3", 1, ["Nothing is moved"]),
        ("data-copy --block-count 100 --block-len 8 --dst-size 12000", 1, ["row 93", "!!", "error[local-overrun]"]),
        ("bool-copy-in --s1-size 4 --s2-size 24 --total-s2-size 64 --src-offset 40", 0, ["#!!!!!!!!|", "8 B past"]),
        ("bool-copy-in --s1-size 2 --s2-size 32 --total-s2-size 32 --aligned-size 64", 0, ["32 B left unwritten"]),
        ("bool-copy-in --s1-size 4 --s2-size 100 --total-s2-size 65636", 1, ["wrong place", "error[integer-width]"]),
        ("Bit2Int8CopyIn --s1-base-size 8 --s2-base-size 260 --s2-total-size 1000", 1, ["declares rows 32 B apart"]),
        ("bit2int8-copy-in --s1-base-size 2 --s2-base-size 260 --s2-total-size 1024", 1, ["1 B asked for, but not"]),
        ("data-copy --count 16 --block-len 1", 2, ["either --count"]),
        ("data-copy --count 16 --plot copy.txt", 2, [".png"]),
        ("data-copy-pad --block-len 40 --direction out --left-padding 1", 2, ["no padding"]),
    ],
)
def test_the_command_tells_what_happens(capsys, arguments, status, parts):
    printed = run_npusim(capsys, f"explain {arguments}", status)
    assert [part for part in parts if part not in printed] == []


def test_the_figure_names_the_same_parts(capsys, tmp_path):
    run_npusim(capsys, f"explain data-copy-pad --block-len 40 --block-count 9 --plot {tmp_path}/copy.svg")
    figure = (tmp_path / "copy.svg").read_text()
    assert [part for part in ("40 B", "24 B", "row 8 at 512", "first element") if part not in figure] == []


def test_it_needs_little_address_space():
    """A shared login node limits it."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (32 << 30, 32 << 30))

    assert "copied" in in_process_of_its_own("explain", "data-copy", "--count", "32", preexec_fn=limit)
