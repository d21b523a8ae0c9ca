"""`npusim convert`: a tensor file in another layout."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from npusim.cli.lists import numbers
from npusim.cli.session import Options, simulating, with_options
from npusim.errors import InputError
from npusim.files import check_writable, identity

if TYPE_CHECKING:
    import numpy as np

    from npusim.layouts.moves import Conversion

Shape = tuple[int, ...]
_PROGRESS_BYTES = 64 << 20
_MOST_SUMMARIES = 20


@with_options
def convert(
    input_file: Annotated[Path, Argument(metavar="IN", help="A .npy, .npz, .safetensors, .pt or raw .bin file.")],
    output_file: Annotated[Path, Argument(metavar="OUT", help="Likewise; it need not be of the same kind.")],
    source: Annotated[str, Option("--from", metavar="LAYOUT", help="The layout of IN.")],
    target: Annotated[str, Option("--to", metavar="LAYOUT", help="The layout of OUT.")],
    heads: Annotated[int | None, Option(help="Splits the H of BSH and SBH; elsewhere it is checked.")] = None,
    seq_lens: Annotated[str | None, Option(metavar="5,0,9", help="Plain sequence lengths.")] = None,
    cu_seq_lens: Annotated[str | None, Option(metavar="5,5,14", help="Running totals of the lengths.")] = None,
    pad_to: Annotated[int | None, Option(help="Rows of an unpacked sequence.  [default: the longest]")] = None,
    shape: Annotated[
        str | None,
        Option(metavar="2,128,64", help="The shape of a .bin file. From fractals or bits: the shape that they hold."),
    ] = None,
    stored_shape: Annotated[
        str | None, Option(metavar="4,8,16,16", help="The shape of the fractals themselves in a .bin file.")
    ] = None,
    keep_padding: Annotated[
        bool, Option("--keep-padding", help="From fractals: keep the rows and columns that pad them.")
    ] = False,
    dtype: Annotated[
        str | None, Option(metavar="TYPE", help="The type of a .bin file, or of bf16 and fp8 in a .npy. Never a cast.")
    ] = None,
    tensor: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name, or a pattern such as '*.weight'. The others are kept. May be repeated."),
    ] = None,
    c0: Annotated[int | None, Option(help="Elements across a fractal; 16 for L0C.  [default: 32 bytes]")] = None,
    page_size: Annotated[int | None, Option(help="Tokens in a page.")] = None,
    page_table: Annotated[
        Path | None, Option(metavar="FILE", help="Integers [sequences, pages].  [default: pages in order]")
    ] = None,
    page_layout: Annotated[str | None, Option(metavar="LAYOUT", help="BNSD, BSND or BSH.  [default: BNSD]")] = None,
    pages: Annotated[int | None, Option(help="Pages in the pool.  [default: as many as the table needs]")] = None,
    mask_dtype: Annotated[str | None, Option(metavar="TYPE", help="The type of the mask in OUT.")] = None,
    in_place: Annotated[bool, Option("--in-place", help="Allow OUT to replace IN.")] = False,
    simulate: Annotated[
        bool, Option("--simulate", help="Convert with a kernel on the simulated chip. The flags below need this.")
    ] = False,
    *,
    options: Options,
) -> None:
    """Convert a tensor file to another layout, bit for bit.

    \b
    Attention layouts  BSH, SBH, BSND, BNSD, TND, NTD, paged
    Matrix formats     ND, NZ, ZZ, ZN
    Masks              ascend, torch, additive, flashinfer, int8, bits
    """
    from npusim.layouts import checkpoints, conversions, masks, tensor_files
    from npusim.layouts.arrays import is_nameless, storage_dtype
    from npusim.layouts.fractals import FRACTALS
    from npusim.layouts.moves import rearranged
    from npusim.layouts.tensor_files.contents import Held, Output

    if options.timing_only:
        raise InputError("--timing-only computes no values, so there would be nothing to write to OUT")
    if given := [name for name, value in vars(options).items() if not simulate and value != getattr(Options(), name)]:
        raise InputError(f"--{given[0].replace('_', '-')} needs --simulate")
    old, new = conversions.format_name(source), conversions.format_name(target)
    dtype = dtype or ("uint8" if old in masks.PACKED_FORMS and tensor_files.suffix_of(input_file) == ".bin" else None)
    element = None if dtype is None else storage_dtype(dtype)
    holds_many = tensor_files.is_container(output_file)
    _check_output(output_file, [None if in_place else input_file, page_table])
    if (stored_shape or keep_padding) and old not in FRACTALS:
        raise InputError(f"--stored-shape and --keep-padding are for converting from fractals, not from {old}")
    if keep_padding and shape:
        raise InputError("--keep-padding cannot be combined with --shape")
    stored, held_shape = numbers(stored_shape, "--stored-shape"), numbers(shape, "--shape")
    if stored is None:
        stored, held_shape = _shapes(held_shape, old, element, c0, input_file)
    settings: dict[str, Any] = {
        "seq_lens": numbers(seq_lens, "--seq-lens"),
        "cu_seq_lens": numbers(cu_seq_lens, "--cu-seq-lens"),
        "page_table": None if page_table is None else tensor_files.load(page_table),
        **{"heads": heads, "pad_to": pad_to, "c0": c0, "mask_dtype": mask_dtype},
        **{"page_size": page_size, "page_layout": page_layout, "pages": pages},
    }
    contents = tensor_files.read(input_file, stored, element, output_file.parent)
    chosen = checkpoints.choose(contents, tensor, old, new, input_file)
    if len(chosen) > 1 and not holds_many:
        raise InputError(f"OUT holds one tensor: pick one of {tensor_files.listing(chosen)} with --tensor")
    same_kind = holds_many and tensor_files.suffix_of(input_file) == tensor_files.suffix_of(output_file)
    if holds_many and identity(output_file) != identity(input_file):
        _check_nothing_is_lost(output_file, {*contents.tensors, *(contents.others if same_kind else ())})

    work, shapes, held = {}, {}, dict(contents.held)
    for name, x in contents.tensors.items() if holds_many else ():
        x = tensor_files.meant_as(x, element) if is_nameless(x.dtype) else x
        work[name] = rearranged(x, x, x.shape)
    for name in chosen:
        try:
            x, shapes[name] = _as_declared(contents.tensors[name], stored, element), held_shape
            if old in FRACTALS and new == "ND" and not (held_shape or keep_padding or stored_shape):
                shapes[name] = checkpoints.unpadded_shape(contents, name, old)
            work[name] = conversions.describe(x, old, new, shape=shapes[name], **settings)
        except InputError as error:
            hint = " (--tensor picks the tensors to convert)" if len(chosen) > 1 else ""
            raise InputError(
                f"{name}: {error}{hint}" if len(contents.tensors) > 1 else f"{input_file}: {error}"
            ) from None
        if old != new:
            held.pop(name, None)
            held |= {name: Held(new, x.shape)} if new in FRACTALS else {}

    lines = [_summary(name, work[name], old, new) for name in chosen[:_MOST_SUMMARIES]]
    lines += [f"and {len(chosen) - _MOST_SUMMARIES:,} more"] * (len(chosen) > _MOST_SUMMARIES)
    if simulate:
        with simulating(options, [input_file, output_file, page_table]) as session:
            from npusim.kernels import conversion as kernels

            for name in chosen:
                result = kernels.convert(work[name].source, old, new, shape=shapes[name], **settings)
                work[name] = rearranged(result, result, result.shape)
        if session.status:
            raise Exit(session.status)

    with _progress(sum(conversion.nbytes for conversion in work.values())) as advance:
        origin = contents if same_kind else None
        tensor_files.write(output_file, Output(work, held, origin, lambda each, out: each.fill(out, advance)))
    if holds_many and contents.others and not same_kind:
        lines.append(f"only {input_file} has what is no tensor: {tensor_files.listing(list(contents.others))}")
    kept = f", with {len(work) - len(chosen):,} more as they were" if len(work) > len(chosen) else ""
    print(*lines, f"wrote {output_file}{kept}", sep="\n")


def _check_nothing_is_lost(output: Path, written: set[str]) -> None:
    """A file of several tensors is replaced only by one that has all their names."""
    from npusim.layouts.tensor_files import listing, names_in

    if output.is_file() and output.stat().st_size:
        try:
            lost = [name for name in names_in(output) if name not in written]
        except InputError as error:
            raise InputError(f"{error}; delete it, or name another output") from None
        if lost:
            raise InputError(f"{output} holds {listing(lost)}, which would be lost: delete it, or name another output")


def _check_output(output: Path, inputs: list[Path | None]) -> None:
    check_writable(output)
    for path in inputs:
        if path is not None and output.exists() and identity(output) == identity(path):
            raise InputError(f"{output} is also an input: name another output, or pass --in-place to replace IN")


def _shapes(
    shape: Shape | None, layout: str, dtype: "np.dtype | None", c0: int | None, path: Path
) -> tuple[Shape | None, Shape | None]:
    """--shape as (the file's shape, the shape of what fractals or bits hold)."""
    from npusim.layouts.checkpoints import stored_fractals
    from npusim.layouts.fractals import FRACTALS
    from npusim.layouts.masks import PACKED_FORMS
    from npusim.layouts.tensor_files import suffix_of

    raw = suffix_of(path) == ".bin" and dtype is not None and path.is_file()
    if layout in PACKED_FORMS:
        return (path.stat().st_size,) if raw else None, shape
    if layout not in FRACTALS or shape is None:
        return shape, None
    if not raw or dtype is None:
        return None, shape
    return stored_fractals(path.stat().st_size, layout, shape, dtype, c0), shape


def _as_declared(x: "np.ndarray", shape: Shape | None, dtype: "np.dtype | None") -> "np.ndarray":
    from npusim.layouts.arrays import type_name
    from npusim.layouts.tensor_files import meant_as

    x = meant_as(x, dtype)
    if dtype is not None and type_name(x.dtype) != type_name(dtype):
        raise InputError(f"--dtype is {type_name(dtype)}, but the file holds {type_name(x.dtype)}; convert never casts")
    if shape is None or shape == x.shape:
        return x
    if x.ndim != 1 or x.size != math.prod(shape):
        raise InputError(f"--shape is {shape}, {math.prod(shape):,} elements, but the file has {x.shape}, {x.size:,}")
    return x.reshape(shape)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], object]]:
    if total < _PROGRESS_BYTES:
        yield lambda nbytes: None
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    with Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(file=sys.stderr)) as bar:
        task = bar.add_task("converting", total=total)
        yield lambda nbytes: bar.advance(task, nbytes)


def _summary(name: str, conversion: "Conversion", old: str, new: str) -> str:
    from npusim.layouts.arrays import is_nameless, type_name

    source, dtype = conversion.source, conversion.dtype
    element = f"{dtype.itemsize}-byte elements" if is_nameless(dtype) else type_name(dtype)
    return f"{name}: {old} {list(source.shape)} -> {new} {list(conversion.shape)}, {element}"


def register(app: Typer) -> None:
    app.command()(convert)
