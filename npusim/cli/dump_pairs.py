"""The tensors of two files, paired and brought into one layout without their padding."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npusim.cli.dumps import Dump
from npusim.errors import InputError
from npusim.layouts import checkpoints, conversions, masks, sequences, tensor_files
from npusim.layouts.arrays import is_nameless, parse_dtype, type_name
from npusim.layouts.formats import AXES, PACKED
from npusim.layouts.fractals import FRACTALS
from npusim.layouts.lengths import plain_lengths
from npusim.layouts.tensor_files.contents import Contents


class Settings(NamedTuple):
    """What the flags say of both sides."""

    heads: int | None
    seq_lens: tuple[int, ...] | None
    cu_seq_lens: tuple[int, ...] | None
    c0: int | None
    page_table: np.ndarray | None
    page_layout: str | None


class Side(NamedTuple):
    dump: Dump
    contents: Contents
    name: str


Pair = tuple[str, np.ndarray, np.ndarray, list[int]]
"""A name; what was got and what is wanted, as [tokens, heads, columns]; and the sequences' lengths."""


def paired_rows(
    got: Dump, want: Dump, names: list[str] | None, want_name: str | None, settings: Settings
) -> Iterator[Pair]:
    """Each chosen tensor with that of its name in the other file. Two single tensors need not share a name."""
    if len({conversions.family_of(dump.layout) for dump in (got, want)}) > 1:
        raise InputError(f"cannot compare {got.layout} with {want.layout}: give both layouts (--layout, --want-layout)")
    attention = got.layout in (*AXES, "PAGED")
    unused = ["heads", "seq_lens", "cu_seq_lens"] * (not attention)
    unused += ["page_table", "page_layout"] * ("PAGED" not in (got.layout, want.layout))
    for name in unused:
        if getattr(settings, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {got.layout}: give the layout (--layout)")
    ours, theirs = got.read(), want.read()
    chosen, wanted = _chosen(got, ours, names), _chosen(want, theirs, [want_name] if want_name else names)
    if len(chosen) == len(wanted) == 1:
        pairs = [(chosen[0], wanted[0])]
    elif lonely := [name for name in (*chosen, *wanted) if not (name in chosen and name in wanted)]:
        raise InputError(f"only one file has {tensor_files.listing(lonely)}: pick what to compare with --tensor")
    else:
        pairs = [(name, name) for name in chosen]
    for name, other in pairs:
        label = name if tensor_files.is_container(got.path) else got.path.name
        sides = Side(got, ours, name), Side(want, theirs, other)
        found, expected, lengths = _sequences(sides, settings) if attention else _matrices(sides, settings.c0)
        if not found.size:
            raise InputError(f"{label} has no elements to compare")
        yield label, found, expected, lengths


def _chosen(dump: Dump, contents: Contents, names: list[str] | None) -> list[str]:
    names = names if tensor_files.is_container(dump.path) else None
    return checkpoints.choose(contents, names, dump.layout, dump.layout, dump.path)


def _tensor(side: Side) -> np.ndarray:
    """--dtype names a type where the file does not. A file that does keeps its own."""
    x, dump = tensor_files.meant_as(side.contents.tensors[side.name], side.dump.element), side.dump
    if is_nameless(x.dtype):
        raise InputError(f"{dump.path} does not name its {x.itemsize}-byte type: give it (--dtype), such as bf16")
    try:
        x = dump.shaped(x)
    except InputError as error:
        raise InputError(f"{dump.path}: {error}") from None
    x = x if x.dtype.isnative else x.astype(x.dtype.newbyteorder())
    return x.view(parse_dtype(type_name(x.dtype)))


def _matrices(sides: tuple[Side, Side], c0: int | None) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The last two axes are rows and columns, and all before them count as the batch."""
    plain: dict[int, np.ndarray] = {}
    padded = (*FRACTALS, *masks.PACKED_FORMS)
    for place in sorted((0, 1), key=lambda place: sides[place].dump.layout in padded):
        (dump, contents, name), x = sides[place], _tensor(sides[place])
        if dump.layout in padded:  # a plain side tells the shape without padding
            known = dump.held_shape or name in contents.held or not plain or sides[1 - place].dump.layout in padded
            shape = dump.unpadded_shape(contents, name) if known else plain[1 - place].shape
            fractal = dump.layout in FRACTALS
            options = {"shape": shape, "c0": c0 if fractal else None}
            x = conversions.describe(x, dump.layout, "ND" if fractal else "ASCEND", **options).result()
        elif dump.layout in masks.FORMS:
            x = conversions.describe(x, dump.layout, "ASCEND").result()
        plain[place] = x.astype(bool) if dump.layout in masks.FORMS else x
    got, want = plain[0], plain[1]
    if got.shape != want.shape:
        raise InputError(f"{sides[0].dump.path} has the shape {got.shape}, but {sides[1].dump.path} has {want.shape}")
    *batch, rows, columns = np.atleast_2d(got).shape
    shape = math.prod(batch) * rows, 1, columns
    return got.reshape(shape), want.reshape(shape), [rows] * math.prod(batch)


def _sequences(sides: tuple[Side, Side], settings: Settings) -> tuple[np.ndarray, np.ndarray, list[int]]:
    arrays, names = [_tensor(side) for side in sides], [side.dump.layout for side in sides]
    given, heads = (settings.seq_lens, settings.cu_seq_lens), settings.heads
    for x, name in zip(arrays, names, strict=True):
        if heads is None and "N" in name and x.ndim == len(name):
            heads = x.shape[name.index("N")]  # it splits the H of the other side
    lengths, packed = None, {}
    # A padded side comes first, since it knows the batch.
    for place in sorted((0, 1), key=lambda place: names[place] in (*PACKED, "PAGED")):
        x, name = arrays[place], names[place]
        try:
            if name == "PAGED":
                lengths = lengths or plain_lengths(*given)
                options = {"page_table": settings.page_table, "page_layout": settings.page_layout}
            else:
                bsnd, options = sequences.as_bsnd(x, name, heads), {}
                if given != (None, None) or name not in PACKED:
                    own = sequences.lengths_in(bsnd, name, *((lengths, None) if lengths and any(given) else given))
                    if lengths not in (None, own):
                        raise InputError(_unlike(own, lengths))
                    lengths = own
                lengths = lengths or [bsnd.shape[1]]
            packed[place] = conversions.describe(x, name, "TND", heads=heads, seq_lens=lengths, **options).result()
        except InputError as error:
            raise InputError(f"{sides[place].dump.path}: {error}") from None
    if packed[0].shape != packed[1].shape:
        ours, theirs = ("{1} heads of {2}".format(*packed[place].shape) for place in (0, 1))
        raise InputError(f"{sides[0].dump.path} has {ours}, but {sides[1].dump.path} has {theirs}")
    return packed[0], packed[1], lengths or []


def _unlike(own: list[int], other: list[int]) -> str:
    ours, theirs = (f"{len(each)} sequences of {max(each, default=0)} rows" for each in (own, other))
    return f"it has {ours}, but the other file has {theirs}: check the layouts, or give the lengths (--seq-lens)"
