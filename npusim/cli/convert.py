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
from npusim.files import check_writable

if TYPE_CHECKING:
    import numpy as np

    from npusim.layouts.moves import Conversion

Shape = tuple[int, ...]
_PROGRESS_BYTES = 64 << 20


@with_options
def convert(
    input_file: Annotated[Path, Argument(metavar="IN", help="A .npy, .npz, .safetensors or raw .bin file.")],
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
    dtype: Annotated[
        str | None, Option(metavar="TYPE", help="The type of a .bin file, or of bf16 and fp8 in a .npy. Never a cast.")
    ] = None,
    tensor: Annotated[
        list[str] | None, Option(metavar="NAME", help="Convert only this tensor, and keep the others. May be repeated.")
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
    from npusim.layouts import conversions, masks, tensor_files
    from npusim.layouts.arrays import storage_dtype
    from npusim.layouts.moves import rearranged

    if options.timing_only:
        raise InputError("--timing-only computes no values, so there would be nothing to write to OUT")
    if given := [name for name, value in vars(options).items() if not simulate and value != getattr(Options(), name)]:
        raise InputError(f"--{given[0].replace('_', '-')} needs --simulate")
    old, new = conversions.format_name(source), conversions.format_name(target)
    dtype = dtype or ("uint8" if old in masks.PACKED_FORMS and tensor_files.suffix_of(input_file) == ".bin" else None)
    element = None if dtype is None else storage_dtype(dtype)
    holds_many = tensor_files.is_container(output_file)
    _check_output(output_file, [None if in_place else input_file, page_table])
    stored_shape, held_shape = _shapes(numbers(shape, "--shape"), old, element, c0, input_file)
    settings: dict[str, Any] = {
        "seq_lens": numbers(seq_lens, "--seq-lens"),
        "cu_seq_lens": numbers(cu_seq_lens, "--cu-seq-lens"),
        "page_table": None if page_table is None else tensor_files.load(page_table),
        **{"heads": heads, "pad_to": pad_to, "shape": held_shape, "c0": c0, "mask_dtype": mask_dtype},
        **{"page_size": page_size, "page_layout": page_layout, "pages": pages},
    }
    tensors, metadata = tensor_files.read(input_file, stored_shape, element, output_file.parent)
    chosen = _choose(list(tensors), tensor, holds_many, input_file)

    work = {name: rearranged(x, x, x.shape) for name, x in tensors.items() if holds_many or name in chosen}
    for name in chosen:
        try:
            work[name] = conversions.describe(_as_declared(tensors[name], stored_shape, element), old, new, **settings)
        except InputError as error:
            hint = " (--tensor picks the tensors to convert)" if len(chosen) > 1 else ""
            raise InputError(f"{name}: {error}{hint}" if len(tensors) > 1 else str(error)) from None

    summaries = [_summary(name, work[name], old, new) for name in chosen]
    if simulate:
        with simulating(options, [input_file, output_file, page_table]) as session:
            from npusim.kernels import conversion as kernels

            for name in chosen:
                result = kernels.convert(work[name].source, old, new, **settings)
                work[name] = rearranged(result, result, result.shape)
        if session.status:
            raise Exit(session.status)

    with _progress(sum(conversion.nbytes for conversion in work.values())) as advance:
        tensor_files.write(output_file, work, metadata, lambda conversion, out: conversion.fill(out, advance))
    kept = f", with {len(work) - len(chosen)} more as they were" if len(work) > len(chosen) else ""
    print(*summaries, f"wrote {output_file}{kept}", sep="\n")


def _check_output(output: Path, inputs: list[Path | None]) -> None:
    check_writable(output)
    for path in inputs:
        if path is not None and path.exists() and output.exists() and output.samefile(path):
            raise InputError(f"{output} is also an input: name another output, or pass --in-place to replace IN")


def _shapes(
    shape: Shape | None, layout: str, dtype: "np.dtype | None", c0: int | None, path: Path
) -> tuple[Shape | None, Shape | None]:
    """--shape as (the file's shape, the shape of what fractals or bits hold)."""
    from npusim.layouts.fractals import FRACTALS, fractal_shape
    from npusim.layouts.masks import PACKED_FORMS
    from npusim.layouts.tensor_files import suffix_of

    raw = suffix_of(path) == ".bin" and dtype is not None and path.is_file()
    if layout in PACKED_FORMS:
        return (path.stat().st_size,) if raw else None, shape
    if layout not in FRACTALS or shape is None:
        return shape, None
    if not raw or dtype is None:
        return None, shape
    stored = fractal_shape(layout, shape, dtype, c0)
    if len(shape) >= 4 and stored[-2:] == shape[-2:]:  # the fractals' own shape, not a batch of single fractals
        return shape, None
    return stored, shape


def _choose(names: list[str], wanted: list[str] | None, holds_many: bool, path: Path) -> list[str]:
    listed = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
    chosen = list(dict.fromkeys(wanted or names))
    if not names:
        raise InputError(f"{path} holds no tensor")
    if missing := [name for name in chosen if name not in names]:
        raise InputError(f"{path} has no tensor {missing[0]!r}; it holds {listed}")
    if len(chosen) > 1 and not holds_many:
        raise InputError(f"OUT holds one tensor: pick one of {listed} with --tensor")
    return chosen


def _as_declared(x: "np.ndarray", shape: Shape | None, dtype: "np.dtype | None") -> "np.ndarray":
    from npusim.layouts.arrays import type_name

    if dtype is not None and x.dtype != dtype:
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
