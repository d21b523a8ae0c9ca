"""`npusim convert`: a tensor file in another layout."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from npusim.cli import layout_flags as flags
from npusim.cli.lengths import lengths_file, read_lengths
from npusim.cli.session import Options, simulating, with_options
from npusim.errors import InputError
from npusim.files import check_outputs, identity

if TYPE_CHECKING:
    from npusim.layouts.moves import Conversion

_PROGRESS_BYTES = 64 << 20
_MOST_SUMMARIES = 20


@with_options
def convert(
    input_file: Annotated[Path, Argument(metavar="IN", help=".npy, .npz, .safetensors or .pt; any other is raw.")],
    output_file: Annotated[Path, Argument(metavar="OUT", help="Likewise; it need not be of the same kind.")],
    source: Annotated[str, Option("--from", metavar="LAYOUT", help="The layout of IN.")],
    target: Annotated[str, Option("--to", metavar="LAYOUT", help="The layout of OUT.")],
    heads: flags.Heads = None,
    seq_lens: flags.SeqLens = None,
    cu_seq_lens: flags.CuSeqLens = None,
    pad_to: Annotated[int | None, Option(help="Rows of an unpacked sequence.  [default: the longest]")] = None,
    shape: flags.FileShape = None,
    stored_shape: flags.StoredShape = None,
    keep_padding: flags.KeepPadding = False,
    dtype: flags.FileType = None,
    tensor: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name, or a pattern such as '*.weight'. The others are kept. May be repeated."),
    ] = None,
    c0: flags.C0 = None,
    page_size: Annotated[int | None, Option(help="Tokens in a page.")] = None,
    page_table: flags.PageTable = None,
    page_layout: flags.PageLayout = None,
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
    from npusim.cli.dumps import Dump
    from npusim.layouts import checkpoints, conversions, tensor_files
    from npusim.layouts.arrays import is_nameless
    from npusim.layouts.fractals import FRACTALS
    from npusim.layouts.moves import rearranged
    from npusim.layouts.tensor_files.contents import Held, Output

    if options.timing_only:
        raise InputError("--timing-only computes no values, so there would be nothing to write to OUT")
    if given := [name for name, value in vars(options).items() if not simulate and value != getattr(Options(), name)]:
        raise InputError(f"--{given[0].replace('_', '-')} needs --simulate")
    old, new = conversions.format_name(source), conversions.format_name(target)
    holds_many = tensor_files.is_container(output_file)
    others = [page_table, lengths_file(seq_lens), lengths_file(cu_seq_lens)]
    _check_output(output_file, [None if in_place else input_file, *others])
    if (stored_shape or keep_padding) and old not in FRACTALS:
        raise InputError(f"--stored-shape and --keep-padding are for converting from fractals, not from {old}")
    dump = Dump(input_file, old, shape, stored_shape, keep_padding, dtype, c0)
    settings: dict[str, Any] = {
        "seq_lens": read_lengths(seq_lens, "--seq-lens"),
        "cu_seq_lens": read_lengths(cu_seq_lens, "--cu-seq-lens"),
        "page_table": None if page_table is None else tensor_files.load(page_table),
        **{"heads": heads, "pad_to": pad_to, "c0": c0, "mask_dtype": mask_dtype},
        **{"page_size": page_size, "page_layout": page_layout, "pages": pages},
    }
    contents = dump.read(output_file.parent)
    chosen = checkpoints.choose(contents, tensor, old, new, input_file)
    if len(chosen) > 1 and not holds_many:
        raise InputError(f"OUT holds one tensor: pick one of {tensor_files.listing(chosen)} with --tensor")
    same_kind = holds_many and tensor_files.suffix_of(input_file) == tensor_files.suffix_of(output_file)
    if holds_many and identity(output_file) != identity(input_file):
        _check_nothing_is_lost(output_file, {*contents.tensors, *(contents.others if same_kind else ())})

    work, shapes, held = {}, {}, dict(contents.held)
    for name, x in contents.tensors.items() if holds_many else ():
        x = tensor_files.meant_as(x, dump.element) if is_nameless(x.dtype) else x
        work[name] = rearranged(x, x, x.shape)
    for name in chosen:
        try:
            x = dump.as_declared(contents.tensors[name])
            shapes[name] = dump.unpadded_shape(contents, name) if new == "ND" else dump.held_shape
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
        with simulating(options, [input_file, output_file, *others]) as session:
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
    raw = ", as raw bytes" * (tensor_files.is_raw(output_file) and output_file.suffix != ".bin")
    print(*lines, f"wrote {output_file}{kept}{raw}", sep="\n")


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
    from npusim.layouts.tensor_files import check_format

    check_format(output)
    check_outputs([output], [])
    for path in inputs:
        if path is not None and output.exists() and identity(output) == identity(path):
            raise InputError(f"{output} is also an input: name another output, or pass --in-place to replace IN")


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
