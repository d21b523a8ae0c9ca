"""The mask loaders, byte for byte, against a statement of the vendor's by rows and columns."""

from itertools import product

import numpy as np
import pytest

import npusim
from npusim import asc
from npusim.kernels import align, bit2int8_copy_in, bool_copy_in, ceil_div, expand_bits
from npusim.kernels.binding import bind

ROWS, ROOM, UNWRITTEN = 3, 1024, 255
SOURCE = np.random.default_rng(0).integers(2, 255, 1 << 18, dtype=np.uint8)  # neither padding nor UNWRITTEN


@asc.jit
def load_each(source, images, sizes, loader: asc.ConstExpr, calls: asc.ConstExpr):
    """An image of UB after each call, and the size that the call declared."""
    tile = asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, 0, ROOM)
    for number, arguments in enumerate(calls):
        image, dst = bind(images)[number * ROOM :], tile[0:]
        asc.data_copy(tile, image, ROOM)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        loader(dst, bind(source), *arguments)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(image, tile, ROOM)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        sizes_gm = bind(sizes)
        sizes_gm.set_value(number, dst.get_size())


def load(loader, calls, source=SOURCE):
    images, sizes = np.full((len(calls), ROOM), UNWRITTEN, np.uint8), np.zeros(len(calls), np.int32)
    with npusim.Device(keep_going=True, ignore=["undefined", "portability"]):  # they would be about load_each
        run = load_each[1](source, images, sizes, loader, tuple(calls))
    return images, sizes, {finding.kind for finding in run.findings if finding.severity != "note"}


def up(n, step):
    return -(-n // step) * step


def image(first, length, gm_pitch, ub_pitch, padding=None):
    """`padding` gives what fills a row, from the bytes that were read."""
    result = np.full(ROOM, UNWRITTEN, np.uint8)
    for row in range(ROWS):
        read = SOURCE[first + row * gm_pitch :][:length]
        if padding:
            result[row * ub_pitch :][:ub_pitch] = padding(read)
        result[row * ub_pitch :][:length] = read
    return result


@pytest.mark.parametrize("alignment", [32, 64, 96])
def test_bool_copy_in(alignment):
    widths = [1, 7, 24, 31, 32, 33, 63, 64, 65, 95, 96, 97, 128, 130, 192]
    calls = [
        (column, ROWS, width, total, alignment)
        for total, width in product(widths, widths)
        for column in {0, total - width}
        if width <= total
    ]
    for (column, _, width, total, _), got, size in zip(calls, *load(bool_copy_in, calls)[:2], strict=True):
        pitch = up(width, alignment)
        if total == 32 and alignment == 64:
            expected = image(column, 32, total, 64)
        elif total % alignment == 0:
            expected = image(column, pitch, total, pitch)
        else:
            expected = image(column, width, total, up(width + min(pitch - width, 32), 32), lambda read: 1)
        np.testing.assert_array_equal(got, expected, f"{width} of {total} from column {column}")
        assert size == ROWS * pitch


@pytest.mark.parametrize("alignment", [32, 64])
def test_bit2int8_copy_in(alignment):
    widths = [1, 7, 8, 9, 100, 128, 255, 256, 257, 260, 264, 512, 519, 520, 768, 1000, 1024, 1027]
    calls = [
        (offset, batch, ROWS // batch, width, total, alignment)
        for total, width, (offset, batch) in product(widths, widths, [(0, 1), (29, ROWS)])
        if width <= total
    ]
    for (offset, _, _, width, total, _), got, size in zip(calls, *load(bit2int8_copy_in, calls)[:2], strict=True):
        whole, length = width // 8, up(width, 8) // 8
        if total // 8 % alignment == 0 and whole % alignment == 0:
            expected = image(offset // 8, whole, total // 8, whole)
        else:
            expected = image(offset // 8, length, length + (total - width) // 8, up(length, 32), lambda read: read[0])
        np.testing.assert_array_equal(got, expected, f"{width} of {total} bits from bit {offset}")
        assert size == ROWS * up(whole, alignment)


@pytest.mark.parametrize(
    ("loader", "arguments", "length"),
    [(bool_copy_in, (0, ROWS, 100, 65636), 100), (bit2int8_copy_in, (0, 1, ROWS, 128, 524416), 16)],
)
def test_a_gap_of_65536_bytes_wraps_to_none_and_is_reported(loader, arguments, length):
    images, _, kinds = load(loader, [arguments])
    np.testing.assert_array_equal(images[0, up(length, 32) :][:length], SOURCE[length : 2 * length])
    assert kinds == {"integer-width"}


@pytest.mark.parametrize(
    ("loader", "arguments", "size", "kinds"),
    [
        (bool_copy_in, (40, ROWS, 24, 64), ROWS * 64, {"global-overrun"}),
        (bool_copy_in, (40, ROWS, 24, 64), ROWS * 64 + 8, set()),
        (bool_copy_in, (41, ROWS, 24, 65), ROWS * 65, set()),
        (bit2int8_copy_in, (0, 1, 8, 100, 100), 100, {"alignment", "global-overrun"}),
        (bit2int8_copy_in, (0, 1, 8, 96, 96), 96, set()),
    ],
)
def test_reads_past_the_end_of_the_mask(loader, arguments, size, kinds):
    assert load(loader, [arguments], SOURCE[:size].copy())[2] == kinds


@asc.jit
def load_bits(source, image, offset: int, rows: int, width: int, total: int):
    tile = asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, 0, ROOM)
    asc.data_copy(tile, bind(image), ROOM)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    bit2int8_copy_in(tile[0:], bind(source), offset, 1, rows, width, total)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(bind(image), tile, ROOM)


@pytest.mark.parametrize(("width", "total"), [(203, 203), (203, 208), (96, 203), (256, 512), (260, 512), (5, 256)])
@pytest.mark.parametrize(("offset", "rows"), [(0, 1), (0, 20), (8, 3), (3, 1)])
def test_exactly_the_shapes_whose_bits_are_misread_are_errors_at_the_call(width, total, offset, rows):
    loaded = np.zeros(ROOM, np.uint8)
    with npusim.Device(keep_going=True):
        run = load_bits[1](SOURCE, loaded, offset, rows, width, total)
    bits = np.unpackbits(SOURCE[:4096], bitorder="little")[offset:][: rows * total].reshape(rows, total)
    got = np.unpackbits(loaded[: rows * 32].reshape(rows, 32), axis=1, count=width, bitorder="little")
    reported = [(error.file, error.source[:16]) for error in run.errors if error.kind == "alignment"]
    assert reported == [(__file__, "bit2int8_copy_in")] * (not np.array_equal(got, bits[:, :width]))


@asc.jit
def unpack(packed, unpacked, count: int):
    bits, flags = (asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, at, 2048) for at in (0, 2048))
    asc.data_copy(bits, bind(packed), 256)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    expand_bits(flags, bits, asc.LocalTensor(asc.float16, asc.TPosition.VECCALC, 4096, 2048), count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy_pad(bind(unpacked), flags, asc.DataCopyExtParams(1, count, 0, 0, 0))


@pytest.mark.parametrize("count", [1, 7, 8, 9, 127, 128, 129, 2047, 2048])
def test_expand_bits(count):
    unpacked = np.empty(count, np.uint8)
    assert not unpack[1](SOURCE[:256].copy(), npusim.output(unpacked), count).errors
    np.testing.assert_array_equal(unpacked, np.unpackbits(SOURCE, count=count, bitorder="little"))


@asc.jit
def round_up(results, a: int, b: int):
    results_gm = bind(results)
    for index, value in enumerate((ceil_div(a, b), align(a, b), align(a))):
        results_gm.set_value(index, value)


@pytest.mark.parametrize(
    ("a", "b", "expected"), [(0, 4, [0, 0, 0]), (8, 4, [2, 8, 16]), (17, 4, [5, 20, 32]), (5, 0, [0, 0, 16])]
)
def test_ceil_div_and_align_on_the_host_and_in_a_kernel(a, b, expected):
    results = np.zeros(3, np.int32)
    round_up[1](results, a, b)
    assert results.tolist() == [ceil_div(a, b), align(a, b), align(a)] == expected
