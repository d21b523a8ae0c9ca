"""Looking into a running kernel."""

import sys

import numpy as np
import pytest
from twins import POS, TYPES, E, f16, gm, kernel, load, noise, order, ub

import npusim
from npusim import asc


def test_a_breakpoint_sees_current_values_and_who_wrote_them(monkeypatch):
    @kernel
    def k(x):
        tile = ub(0, 16)
        load(tile, gm(x), 8)
        asc.muls(tile, tile, 2.0, 4)
        breakpoint()

    def look():
        tile = sys._getframe(1).f_locals["tile"]
        seen.extend([repr(tile), tile.peek(), *(repr(tile.last_writer(i)) for i in (0, 5, 12))])

    seen = []
    monkeypatch.setattr(sys, "breakpointhook", look)
    k[1](np.arange(8, dtype=np.float32))
    text, values, *writers = seen
    assert values.tolist() == [0, 2, 4, 6, 4, 5, 6, 7] + [None] * 8
    assert "tile: float32[16] at UB byte 0" in text and "undefined (--): tile[8:16]" in text
    assert "asc.muls(tile, tile, 2.0, 4)" in writers[0]
    assert "MTE2" in writers[1] and "load(tile, gm(x), 8)" in writers[1]
    assert "has not been written" in writers[2]


def test_fractal_tiles_show_as_matrices():
    @asc.jit(kernel_type=TYPES.AIC_ONLY)
    def k(x, seen: asc.ConstExpr[list]):
        in_l1, left = asc.LocalTensor(f16, POS.A1, 0, 1024), asc.LocalTensor(f16, POS.A2, 0, 1024)
        asc.data_copy(in_l1, gm(x), asc.Nd2NzParams(1, 32, 32, 0, 32, 32, 1, 0))
        order(E.MTE2_MTE1)
        for row in range(2):
            asc.load_data(left[512 * row :], in_l1, asc.LoadData2DParams(row, 2, 2))
        seen.extend([in_l1.peek(), left.peek(), repr(left)])

    k[1](x := noise(1024, np.float16).reshape(32, 32), seen := [])
    np.testing.assert_array_equal(seen[0], x)
    np.testing.assert_array_equal(seen[1], x)
    assert "float16[32, 32]" in seen[2] and "ZZ fractals" in seen[2]


def test_a_look_changes_neither_findings_nor_time(capsys):
    @kernel
    def k(x, looks: asc.ConstExpr[bool]):
        tile = ub(0, 8)
        asc.data_copy(tile, gm(x), 8)
        if looks:
            print(tile)
        asc.abs(tile, tile, 8)

    with npusim.Device(keep_going=True, ignore="portability"):
        plain, watched = (k[1](np.ones(8, np.float32), looks).to_json() for looks in (False, True))
    assert plain == watched and plain["findings"][0]["kind"] == "race"
    assert "[1.0 1.0" in capsys.readouterr().out


def test_printf_and_dump_tensor(capsys):
    @kernel
    def k(x):
        tile = ub(0, 16)
        load(tile, gm(x), 8)
        asc.printf("core %d has %f, 100%%\\n", asc.get_block_idx(), gm(x).get_value(1))
        asc.dump_tensor(tile, 5, 9)

    k[1](np.arange(8, dtype=np.float32))
    first, heading, values = capsys.readouterr().out.splitlines()
    assert first == "core 0 has 1.000000, 100%"
    assert "desc=5" in heading and "position=UB" in heading
    assert values.endswith("7.000000, --]")


def test_printf_counts_its_values():
    @kernel
    def k():
        asc.printf("%d %d", 1)

    with pytest.raises(npusim.KernelError, match="2 fields for 1 value"):
        k[1]()
