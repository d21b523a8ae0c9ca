"""`npusim diff`: where two tensor files differ."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from npusim.cli import layout_flags as flags
from npusim.cli.lengths import lengths_file, read_lengths
from npusim.errors import InputError
from npusim.files import check_outputs, replacing
from npusim.viz.figures import check_picture, save


def diff(
    got_file: Annotated[Path, Argument(metavar="GOT", help=".npy, .npz, .safetensors or .pt; any other is raw.")],
    want_file: Annotated[Path, Argument(metavar="WANT", help="What it should be; it need not be of the same kind.")],
    layout: Annotated[
        str, Option("--layout", "--from", metavar="LAYOUT", help="Of GOT, and by default of WANT: as in convert.")
    ] = "ND",
    heads: flags.Heads = None,
    seq_lens: flags.SeqLens = None,
    cu_seq_lens: flags.CuSeqLens = None,
    shape: flags.FileShape = None,
    stored_shape: flags.StoredShape = None,
    keep_padding: flags.KeepPadding = False,
    dtype: flags.FileType = None,
    tensor: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name or a pattern. May be repeated.  [default: all]")
    ] = None,
    c0: flags.C0 = None,
    page_table: flags.PageTable = None,
    page_layout: flags.PageLayout = None,
    want_layout: Annotated[
        str | None, Option("--want-layout", "--to", metavar="LAYOUT", help="Of WANT, where it differs.")
    ] = None,
    want_shape: Annotated[str | None, Option(metavar="2,128,64", help="Likewise.")] = None,
    want_dtype: Annotated[str | None, Option(metavar="TYPE", help="Likewise.")] = None,
    want_tensor: Annotated[str | None, Option(metavar="NAME", help="Likewise.")] = None,
    atol: Annotated[float | None, Option(help="The absolute error allowed.  [default: follows the data]")] = None,
    rtol: Annotated[float | None, Option(help="The relative error allowed.  [default: by the type of GOT]")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the error: .png, .svg or .pdf.")] = None,
    json_file: Annotated[Path | None, Option("--json", metavar="FILE", help="Write the figures and places.")] = None,
) -> None:
    """Say where two tensor files differ, and in what pattern. The exit status is 1 if they do."""
    from npusim.cli.dump_pairs import Settings, paired_rows
    from npusim.cli.dumps import Dump
    from npusim.layouts import tensor_files
    from npusim.layouts.conversions import format_name
    from npusim.viz.differences import Difference

    check_outputs([plot, json_file], [got_file, want_file, page_table, *map(lengths_file, (seq_lens, cu_seq_lens))])
    if plot:
        check_picture(plot)
    layouts = format_name(layout), format_name(want_layout or layout)
    raw = [tensor_files.is_raw(path) for path in (got_file, want_file)]
    # What describes a raw file is not held against the other side, if that describes itself.
    got_takes, want_takes = raw[0] or not raw[1], raw[1] or not raw[0]
    same_shape = want_takes and (layouts[0] == layouts[1] or not got_takes)
    if all(raw) and not same_shape and not want_shape:
        raise InputError(f"{want_file} is raw bytes in a layout of its own: give its shape (--want-shape)")
    shapes = (shape, stored_shape, keep_padding)
    unshaped = (None, None, keep_padding)
    got = Dump(got_file, layouts[0], *(shapes if got_takes or want_shape else unshaped), dtype, c0)
    own = (want_shape, None, False) if want_shape else shapes if same_shape else unshaped
    want = Dump(want_file, layouts[1], *own, want_dtype or dtype, c0)
    lengths = read_lengths(seq_lens, "--seq-lens"), read_lengths(cu_seq_lens, "--cu-seq-lens")
    table = None if page_table is None else tensor_files.load(page_table)
    settings = Settings(heads, *lengths, c0, table, page_layout)

    entries: dict[str, Any] = {}
    drawn = None
    for pair in paired_rows(got, want, tensor, want_tensor, settings):
        difference = Difference(*pair, atol, rtol)
        print(difference, flush=True)
        entries[difference.name] = difference.to_json()
        drawn = difference if drawn is None or (drawn.comparison and not difference.comparison) else drawn
    passed = all(entry["passed"] for entry in entries.values())
    if json_file:
        with replacing(json_file) as scratch:
            scratch.write_text(json.dumps({"schema": 1, "passed": passed, "tensors": entries}, indent=2) + "\n")
    if plot and drawn:
        from npusim.viz.error_map import error_map

        save(error_map(drawn), plot)
    for path in filter(None, (plot, json_file)):
        print(f"wrote {path}")
    raise Exit(int(not passed))


def register(app: Typer) -> None:
    app.command()(diff)
