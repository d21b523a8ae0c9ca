"""`npusim explain`: what one copy does to each byte, and which copies move a tile."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Exit, Option, Typer

from npusim.cli.flags import Chip
from npusim.cli.lists import numbers
from npusim.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from npusim.kernels.explanations import Copy

Dtype = Annotated[str, Option(metavar="TYPE", help="The element type.")]
Direction = Annotated[Literal["in", "out"], Option(case_sensitive=False, help="in: GM to UB. out: UB to GM.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Also draw it, as .png, .svg or .pdf.")]
Rows = Annotated[int, Option(help="Rows.")]
Offset = Annotated[int, Option(min=0, max=2**31 - 1, metavar="N", help="Elements from the start of the buffer.")]
Size = Annotated[
    int | None, Option(min=0, max=2**31 - 1, metavar="N", help="Elements in the buffer.  [default: just enough]")
]


def _amount(meaning: str, least: int = 0) -> Any:
    return Option(min=least, max=2**24, metavar="N", help=meaning)


def data_copy(
    count: Annotated[int | None, _amount("Elements; the form without DataCopyParams.")] = None,
    block_count: Rows = 1,
    block_len: Annotated[int | None, Option(help="32-byte blocks in a row.")] = None,
    src_stride: Annotated[int, Option(help="Blocks from the end of a row to the start of the next.")] = 0,
    dst_stride: Annotated[int, Option(help="Likewise.")] = 0,
    src_offset: Offset = 0,
    dst_offset: Offset = 0,
    src_size: Size = None,
    dst_size: Size = None,
    dtype: Dtype = "fp16",
    direction: Direction = "in",
    chip: Chip = None,
    plot: Plot = None,
) -> None:
    """A DataCopy, which moves whole 32-byte blocks."""
    fields = block_count, block_len or 0, src_stride, dst_stride
    if (count is None) == (block_len is None) or (count is not None and fields != (1, 0, 0, 0)):
        raise InputError("give either --count, or --block-len with --block-count and the strides")
    from npusim import asc
    from npusim.kernels.explanations import Copy

    element, form = _element(dtype), asc.DataCopyParams(*fields) if count is None else count
    spelled = f"DataCopyParams{fields}" if count is None else count
    copy = Copy(
        f"data_copy({_operands(dst_offset, src_offset)}, {spelled})  # {element}",
        lambda dst, src: asc.data_copy(dst[dst_offset:], src[src_offset:], form),
        element,
        direction == "in",
        src_size=_bytes(element, src_size),
        dst_size=_bytes(element, dst_size),
        row_bytes=_bytes(element, count),
    )
    _show(copy, chip, plot)


def data_copy_pad(
    block_len: Annotated[int, Option(help="Bytes in a row.")],
    block_count: Rows = 1,
    src_stride: Annotated[int, Option(help="The gap between rows: bytes in GM, but blocks in UB.")] = 0,
    dst_stride: Annotated[int, Option(help="Likewise.")] = 0,
    is_pad: Annotated[bool, Option("--is-pad", help="Pad with --padding-value.")] = False,
    left_padding: Annotated[int, Option(help="Elements.")] = 0,
    right_padding: Annotated[int, Option(help="Elements.")] = 0,
    padding_value: float = 0,
    narrow: Annotated[bool, Option("--narrow", help="Use the 16-bit DataCopyParams, not DataCopyExtParams.")] = False,
    src_offset: Offset = 0,
    dst_offset: Offset = 0,
    src_size: Size = None,
    dst_size: Size = None,
    dtype: Dtype = "fp16",
    direction: Direction = "in",
    chip: Chip = None,
    plot: Plot = None,
) -> None:
    """A DataCopyPad, which moves rows of any length."""
    from npusim import asc
    from npusim.kernels.explanations import Copy

    element, fields = _element(dtype), (block_count, block_len, src_stride, dst_stride)
    if element.kind in "iu" and not float(padding_value).is_integer():
        raise InputError(f"--padding-value must be a whole number for {element}, not {padding_value}")
    pads = is_pad, left_padding, right_padding, int(padding_value) if element.kind in "iu" else padding_value
    if direction == "out" and any(pads):
        raise InputError("a copy out of UB has no padding: it writes --block-len bytes of each row")
    pieces = asc.DataCopyParams(*fields) if narrow else asc.DataCopyExtParams(*fields)
    padding = asc.DataCopyPadExtParams(asc.DataType(element.name), *pads) if direction == "in" else None
    arguments = f"{type(pieces).__name__}{fields}" + (f", DataCopyPadExtParams{pads}" if padding else "")
    copy = Copy(
        f"data_copy_pad({_operands(dst_offset, src_offset)}, {arguments})  # {element}",
        lambda dst, src: asc.data_copy_pad(dst[dst_offset:], src[src_offset:], pieces, padding),
        element,
        direction == "in",
        src_size=_bytes(element, src_size),
        dst_size=_bytes(element, dst_size),
        right_padding=right_padding * element.itemsize,
    )
    _show(copy, chip, plot)


def bool_copy_in(
    s1_size: Annotated[int, _amount("Rows of the tile.", 1)],
    s2_size: Annotated[int, _amount("Columns of the tile, a byte each.", 1)],
    total_s2_size: Annotated[int, _amount("Columns of the whole mask.", 1)],
    src_offset: Annotated[int, _amount("Bytes from the start of the mask, which ends with the tile's last row.")] = 0,
    aligned_size: Annotated[int, _amount("The rows in UB are a multiple of this.", 1)] = 32,
    chip: Chip = None,
    plot: Plot = None,
) -> None:
    """The loader of attention masks, with a byte for each element."""
    from npusim import kernels
    from npusim.kernels.explanations import Copy

    sizes = src_offset, s1_size, s2_size, total_s2_size, aligned_size
    pitch = kernels.align(s2_size, aligned_size)
    copy = Copy(
        f"bool_copy_in(dst, src, {', '.join(map(str, sizes))})",
        lambda dst, src: kernels.bool_copy_in(dst, src, *sizes),
        _element("uint8"),
        src_size=(src_offset // total_s2_size + s1_size) * total_s2_size,
        dst_size=s1_size * pitch,
        row_bytes=s2_size,
        pitches=(total_s2_size, pitch),
        right_padding=min(pitch - s2_size, 32),
    )
    _show(copy, chip, plot)


def bit2int8_copy_in(
    s1_base_size: Annotated[int, _amount("Rows of the tile, in each batch.", 1)],
    s2_base_size: Annotated[int, _amount("Columns of the tile, a bit each.", 1)],
    s2_total_size: Annotated[int, _amount("Columns of the whole mask.", 1)],
    batch_size: Annotated[int, _amount("Batches.", 1)] = 1,
    src_offset: Annotated[int, _amount("Bits from the start of the mask, which ends with the tile's last row.")] = 0,
    aligned_size: Annotated[int, _amount("The rows in UB are declared as a multiple of this.", 1)] = 32,
    chip: Chip = None,
    plot: Plot = None,
) -> None:
    """The loader of dropout masks, with a bit for each element."""
    from npusim import kernels
    from npusim.kernels.explanations import Copy

    sizes = src_offset, batch_size, s1_base_size, s2_base_size, s2_total_size, aligned_size
    rows, pitch = batch_size * s1_base_size, kernels.align(s2_base_size // 8, aligned_size)
    copy = Copy(
        f"bit2int8_copy_in(dst, src, {', '.join(map(str, sizes))})",
        lambda dst, src: kernels.bit2int8_copy_in(dst, src, *sizes),
        _element("uint8"),
        src_size=-(-(src_offset // s2_total_size + rows) * s2_total_size // 8),
        dst_size=rows * pitch,
        row_bytes=-(-s2_base_size // 8),
        pitches=(s2_total_size / 8, pitch),
    )
    _show(copy, chip, plot)


def plan(
    layout: Annotated[str, Option(metavar="NAME", help="An attention layout, or ND for a plain matrix.")],
    shape: Annotated[str, Option(metavar="2,1024,4096", help="The tensor's shape in that layout.")],
    tile: Annotated[str, Option(metavar="64x128", help="Rows by columns of one head.")],
    dtype: Dtype = "fp16",
    heads: Annotated[int | None, Option(help="Splits the H of BSH and SBH.")] = None,
    batch: Annotated[int, Option(help="Where the tile starts, with --head, --row and --column.")] = 0,
    head: int = 0,
    row: int = 0,
    column: int = 0,
    direction: Direction = "in",
    chip: Chip = None,
) -> None:
    """The calls that move a tile, proved on the simulator."""
    from npusim.layouts import plan_copy

    corner = {"batch": batch, "head": head, "row": row, "column": column}
    sizes, tile_sizes = numbers(shape, "--shape") or (), numbers(tile, "--tile") or ()
    planned = plan_copy(layout, sizes, tile_sizes, dtype, heads=heads, direction=direction, **corner)
    from npusim.kernels.conversion import prove

    proof = prove(planned, chip)
    route = "GM to UB" if direction == "in" else "UB to GM"
    print(f"A {planned.rows} x {planned.columns} tile of {planned.dtype}, {route}.", *planned.reasons, sep="\n")
    print(f"\n# pyasc\n{planned.pyasc()}\n\n// Ascend C\n{planned.ascend_c()}\n")
    print(f"UB      {planned.ub_bytes:,} B, in rows of {planned.ub_pitch:,} elements; {planned.waste:.1%} is padding")
    rate = f", {planned.data_bytes / proof.time_us / 1e3:,.1f} GB/s" if proof.time_us else ""
    print(f"cost    {proof.time_us:.3f} us simulated{rate}, on one core of an idle {proof.run.chip.name}")
    if not proof.passed:
        print("FAILED  on the simulator, these calls do not move just the tile", *proof.run.findings, sep="\n")
        raise Exit(1)
    print(f"proved  the simulator moved the tile's {planned.data_bytes:,} B and no others, with no finding")


def _element(name: str) -> "np.dtype":
    from npusim.layouts.arrays import parse_dtype
    from npusim.runtime.arguments import element_type

    return parse_dtype(element_type(parse_dtype(name), "--dtype").name)


def _operands(dst_offset: int, src_offset: int) -> str:
    return ", ".join(f"{name}[{at}:]" if at else name for name, at in (("dst", dst_offset), ("src", src_offset)))


def _bytes(element: "np.dtype", count: int | None) -> int | None:
    return None if count is None else count * element.itemsize


def _show(copy: "Copy", chip: str | None, plot: Path | None) -> None:
    from rich.console import Console

    from npusim.kernels.explanations import explain
    from npusim.viz.copies import as_figure, as_text
    from npusim.viz.figures import check_picture, save

    if plot:
        check_picture(plot)
    explanation, console = explain(copy, chip), Console(soft_wrap=True)
    if plot:
        save(as_figure(explanation), plot)
    console.print(as_text(explanation, console.width))
    raise Exit(1 if any(finding.severity == "error" for finding in explanation.findings) else 0)


def _in_kebab_case(name: str) -> str:
    """So that the vendor's spellings work too: DataCopyPad, data_copy_pad, --blockLen."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])(?!Int8)|_", "-", name).lower()


def register(app: Typer) -> None:
    group = Typer(
        help="Show what a copy does to each byte, or plan the copies for a tile.",
        context_settings={"token_normalize_func": _in_kebab_case},
        no_args_is_help=True,
    )
    for command in (data_copy, data_copy_pad, bool_copy_in, bit2int8_copy_in, plan):
        group.command()(command)
    app.add_typer(group, name="explain")
