"""The flags with which `convert` and `diff` describe a tensor file."""

from pathlib import Path
from typing import Annotated

from typer import Option

Heads = Annotated[int | None, Option(help="Splits the H of BSH and SBH; elsewhere it is checked.")]
SeqLens = Annotated[
    str | None, Option(metavar="5,0,9|FILE", help="Plain sequence lengths. A raw file has its type, as lens.bin:int64.")
]
CuSeqLens = Annotated[str | None, Option(metavar="5,5,14|FILE", help="Running totals of the lengths.")]
FileShape = Annotated[
    str | None,
    Option(metavar="2,128,64", help="Of a raw file; one size may be -1. For fractals or bits: the shape they hold."),
]
StoredShape = Annotated[
    str | None, Option(metavar="4,8,16,16", help="The shape of the fractals themselves in a raw file.")
]
KeepPadding = Annotated[bool, Option("--keep-padding", help="From fractals: keep the rows and columns that pad them.")]
FileType = Annotated[
    str | None, Option(metavar="TYPE", help="The type of a raw file, or of bf16 and fp8 in a .npy. Never a cast.")
]
C0 = Annotated[int | None, Option(help="Elements across a fractal; 16 for L0C.  [default: 32 bytes]")]
PageTable = Annotated[
    Path | None, Option(metavar="FILE", help="Integers [sequences, pages].  [default: pages in order]")
]
PageLayout = Annotated[str | None, Option(metavar="LAYOUT", help="Of a page: BNSD, BSND or BSH.  [default: BNSD]")]
