"""The flags that describe one attention call. inputs.py turns them into tensors."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from npusim.cli.flags import gathering
from npusim.cli.lengths import lengths_file


def _switch(name: str, text: str) -> Any:
    return Option(name, help=text)


def _file(name: str) -> Any:
    return Option(f"--{name}", metavar="FILE", help=f"Read {name} from a .npy, .npz, .safetensors, .pt or raw file.")


@dataclass(frozen=True)
class Workload:
    batch: Annotated[int | None, Option(help="Sequences.  [default: 1]")] = None
    heads: Annotated[int | None, Option(help="Query heads.  [default: 4]")] = None
    kv_heads: Annotated[int | None, Option(help="Key/value heads.  [default: as many]")] = None
    seq: Annotated[int | None, Option(help="Queries of a sequence.  [default: 512; 1 for xqa, infer]")] = None
    kv_seq: Annotated[int | None, Option(help="Keys of a sequence.  [default: as many; 512 to decode]")] = None
    head_dim: Annotated[int | None, Option(help="The head size.  [default: 128]")] = None
    value_dim: Annotated[int | None, Option(help="The head size of v.  [default: the same]")] = None
    dtype: Annotated[str | None, Option(metavar="TYPE", help="fp16, bf16 or fp32.  [default: fp16]")] = None
    layout: Annotated[
        str | None, Option(metavar="NAME", help="BSH, SBH, BSND, BNSD, TND or NTD_TND.  [default: BNSD]")
    ] = None
    seq_lens: Annotated[str | None, Option(metavar="5,0,9|FILE", help="Plain lengths of ragged queries.")] = None
    kv_seq_lens: Annotated[str | None, Option(metavar="7,3,9", help="Likewise of keys, or of xqa's caches.")] = None
    causal: Annotated[bool, _switch("--causal", "Hide later keys, aligned bottom-right.")] = False
    scale: Annotated[float | None, Option(help="Multiplies the scores.  [default: 1/sqrt(head size)]")] = None
    window: Annotated[int | None, Option(help="See only so many last keys, the query's own included.")] = None
    mask: Annotated[bool, _switch("--mask", "Hide keys at random; for xqa, the drafts of a random tree.")] = False
    bias: Annotated[bool, _switch("--bias", "Add a random bias to the scores.")] = False
    soft_cap: Annotated[float | None, Option(help="Squeeze the scores below this, with tanh.")] = None
    keep_prob: Annotated[float | None, Option(help="Dropout keeps this share of the probabilities.")] = None

    family: Annotated[
        str | None,
        Option(metavar="NAME", help="flash, fusion, infer, xqa, ck, flashinfer, xnnpack.  [default: as flags fit]"),
    ] = None
    sparse_mode: Annotated[int | None, Option(help="fusion: 0 to 8, with the mask that the mode needs.")] = None
    pre_tokens: Annotated[int | None, Option(help="fusion: the band's reach to the left.")] = None
    next_tokens: Annotated[int | None, Option(help="fusion: the band's reach to the right.")] = None
    prefix: Annotated[str | None, Option(metavar="8,3", help="fusion: each sequence's prefix, in modes 5, 6.")] = None
    pse_type: Annotated[int | None, Option(help="fusion: 0 or 1 for a random bias, 2 or 3 for slopes.")] = None
    sink: Annotated[bool, _switch("--sink", "fusion, infer: a random sink logit for each head.")] = False
    page_size: Annotated[int | None, Option(help="infer, xqa: keep the cache in shuffled pages of this size.")] = None
    rope_dim: Annotated[int | None, Option(help="infer: further columns of queries and keys, kept apart.")] = None
    mla: Annotated[
        bool, _switch("--mla", "infer: 128 heads on one latent head of 512, with 64 rope columns and pages of 128.")
    ] = False
    beams: Annotated[bool, _switch("--beams", "xqa: the sequences are beams with a shared history.")] = False
    cache_dtype: Annotated[str | None, Option(metavar="TYPE", help="infer: int8. xqa: int8 or fp8.")] = None
    kv_scale: Annotated[float | None, Option(help="xqa: multiplies the cache's values.")] = None
    alibi: Annotated[bool, _switch("--alibi", "flashinfer: add ALiBi's slopes.")] = False
    features: Annotated[int | None, Option(help="xnnpack: of a token.  [default: heads times head size]")] = None

    seed: Annotated[int, Option(help="Of the random inputs.")] = 0
    q: Annotated[Path | None, _file("q")] = None
    k: Annotated[Path | None, _file("k")] = None
    v: Annotated[Path | None, _file("v")] = None
    shape: Annotated[str | None, Option(metavar="-1,8,64", help="The shape of raw files; one size may be -1.")] = None
    kv_shape: Annotated[str | None, Option(metavar="-1,2,64", help="Of a raw k and v.  [default: --shape]")] = None
    v_shape: Annotated[str | None, Option(metavar="-1,2,32", help="Of a raw v.  [default: that of k]")] = None
    case: Annotated[Path | None, Option(metavar="IN.npz", help="Take the whole call from a case file.")] = None

    @property
    def given(self) -> list[str]:
        """The names of the fields that were set."""
        return [field.name for field in fields(self) if getattr(self, field.name) is not field.default]

    @property
    def expanded(self) -> "Workload":
        """With the sizes that --mla stands for, where no other flag gives them."""
        sizes = {"heads": 128, "kv_heads": 1, "head_dim": 512, "rope_dim": 64, "page_size": 128} if self.mla else {}
        missing: dict[str, Any] = {name: size for name, size in sizes.items() if getattr(self, name) is None}
        return replace(self, **missing)

    @property
    def files(self) -> list[Path | None]:
        return [self.q, self.k, self.v, self.case]

    @property
    def inputs(self) -> list[Path | None]:
        """All the files that it reads."""
        return [*self.files, lengths_file(self.seq_lens), lengths_file(self.kv_seq_lens)]


with_workload = gathering("workload", Workload)
