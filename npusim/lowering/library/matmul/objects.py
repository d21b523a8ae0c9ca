"""A Matmul object, and what it is told. In a mixed kernel the vector cores call it, and their cube core works."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import index

from npusim.isa.machine import Space
from npusim.lowering import mmad
from npusim.lowering.buffers import reinterpret
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, int32, uint64
from npusim.lowering.enums import IterateMode, LayoutMode
from npusim.lowering.fields import converted
from npusim.lowering.library.matmul import link
from npusim.lowering.library.matmul.configs import CubeTiling, Format, Kind
from npusim.lowering.library.matmul.link import Absent, Link
from npusim.lowering.library.matmul.pipeline import Pipeline
from npusim.lowering.library.matmul.problem import Operand, Problem
from npusim.lowering.library.matmul.results import Results
from npusim.lowering.numbers import Number
from npusim.lowering.tensors import Tensor

MODES = {
    "iterate": IterateMode.ITERATE_MODE_NORMAL,
    "iterate_all": IterateMode.ITERATE_MODE_ALL,
    "iterate_batch": IterateMode.ITERATE_MODE_BATCH,
    "iterate_n_batch": IterateMode.ITERATE_MODE_N_BATCH,
}


class MatmulObject:
    """One core's object. `problem` holds what it has been told. A `direct` one is not registered: it is the cube's."""

    def __init__(self, core: Core, kind: Kind, direct: bool = False) -> None:
        self.core, self.problem, self.config = core, Problem(core, kind), kind.config
        self.link: Link | None = (Link if core.cube else Absent)(core) if direct else None
        self.batches = 1, 1
        """The counts of a batch on the cube core itself."""
        self.results = Results(core)
        self._fresh = False
        self._unsent: set[str] = set()
        self._lost: set[str] = set()

    @property
    def _link(self) -> Link:
        if self.link is None:
            self.core.fatal("argument.matmul-unregistered")
        return self.link

    @property
    def cube(self) -> Core:
        """The core that does its work."""
        return self._link.cube

    def meet(self, twin: "MatmulObject") -> None:
        """A vector core's object is registered, and `twin` is the same object on the cube core."""

    def set_batch_num(self, a: int, b: int) -> None:
        """For a batch on the cube core itself."""
        self.batches = index(a), index(b)

    def start(self, tiling: CubeTiling) -> None:
        """Take a tiling. Buffers that the author lays out later lie above the part of L1 and L0C that it names."""
        core, self.results.workspace = self.core, None
        self.problem.set_tiling(tiling)
        is_plain = self.problem.kind.a.layout == LayoutMode.NORMAL
        self.batches = (tiling.a_layout_info_b, tiling.b_layout_info_b) if is_plain else (tiling.batch_num,) * 2
        if core.cube and core.layout:
            in_l1, in_l0c = Pipeline.of(core).starts
            own_sums = self.problem.kind.c.space is Space.L0C
            for space, end in ((Space.L1, in_l1 + tiling.share_l1_size), (Space.L0C, in_l0c + tiling.share_l0c_size)):
                if not (own_sums and space is Space.L0C):
                    core.layout.next[space] = max(core.layout.next[space], end)

    def init(self, tiling: CubeTiling) -> None:
        """Another tiling, or the first."""
        self.require("enable_init", "init")
        self.start(tiling)

    def wait(self) -> None:
        """For an asynchronous call that was asked to reply."""
        self._link.wait()

    def end(self) -> None:
        """After the last product, and before another object's first."""
        self._link.hold(False)
        if self.core.cube and self._link.computes:
            Pipeline.of(self.core).end()

    def require(self, option: str, call: str) -> None:
        """The cube core drops the messages whose code its configuration leaves out."""
        if self.link and self.link.by_message and not getattr(self.config, option):
            self.core.error("argument.matmul-left-out", call=call, option=option)

    def _told(self, call: str) -> None:
        self._unsent.add(call)
        self._lost.discard(call)

    def set_factor(self, operand: Operand, source: Tensor | Number, transpose: bool) -> None:
        """A tensor in GM, UB or L1, or a number that stands for every element."""
        dtype = operand.form.dtype
        if transpose and not operand.form.is_trans:
            form = operand.form  # for a plain B of 16 bits, the vendor's code goes by the call alone
            is_plain = (form.space, form.format, form.layout) == (Space.GM, Format.ND, LayoutMode.NONE)
            gets_by = is_plain and operand.name == "b" and dtype.bitwidth == 16
            is_wrong = not gets_by or self.config.enable_static_pad_zeros
            (self.core.fault if is_wrong else self.core.warn)("argument.matmul-transpose")
        if transpose and operand.name == "a" and dtype.bitwidth == 4:
            self.core.fatal("argument.matmul-config", conflict="turned-int4")
        if isinstance(source, Tensor) and source.dtype is not dtype:
            self.core.fatal("type.matmul-operand", tensor=source, holds=source.dtype, declared=dtype, result=False)
        operand.source = (
            link.send(self._link, source) if isinstance(source, Tensor) else converted(self.core, source, dtype)
        )
        operand.transposed, self._fresh = bool(transpose), True
        self._told(f"set_tensor_{operand.name}")

    def set_bias(self, tensor: Tensor) -> None:
        """A value for each column of C."""
        factors = self.problem.kind.a.dtype
        if tensor.dtype.is_float() != factors.is_float() or tensor.dtype not in (*FLOATS, int32):
            self.core.fatal("type.matmul-bias", bias=tensor.dtype, factors=factors)
        if tensor.space not in (Space.GM, Space.UB):
            self.core.fatal("argument.matmul-memory", tensor=tensor, space=tensor.space)
        if not self.config.enable_set_bias:
            self.core.error("argument.matmul-left-out", call="set_bias", option="enable_set_bias")
            return
        if not self.problem.tiling.is_bias:
            self.core.error("argument.matmul-no-room-for-bias")
        if self.config.is_partial_output:
            self.core.fatal("argument.matmul-config", conflict="partial-output")
        self.problem.bias = link.send(self._link, tensor)
        self._fresh |= not self._link.by_message
        self._told("set_bias")

    def disable_bias(self) -> None:
        """Later products have none."""
        self.problem.bias = None
        self._lost.discard("set_bias")

    def set_quant_scalar(self, word: int) -> None:
        """The bits of a float32 scale, in Fixpipe's quantisation word."""
        self.require("enable_quant_vector", "set_quant_scalar")
        self.problem.scale = index(word) % (1 << 64)

    def set_quant_vector(self, words: Tensor) -> None:
        """Such a word for each column."""
        if words.dtype.bitwidth != 64:
            self.core.fatal("type.matmul-scales", tensor=words, holds=words.dtype)
        self.require("enable_quant_vector", "set_quant_vector")
        self.problem.scale = reinterpret(self.core, link.send(self._link, words), uint64, named=False)

    def set_sparse_index(self, indices: Tensor) -> None:
        """Two bits for each element that B has kept, in fractals."""
        if not self.problem.kind.b.sparse or self._link.by_message:
            self.core.fatal("argument.matmul-config", conflict="indices")
        self.problem.indices = indices[0:]

    def set_tail(self, *sizes: int) -> None:
        """This core's M, N and K, where they are not the tiling's; -1 keeps one."""
        m, n, k = (old if new == -1 else index(new) for old, new in zip(self.problem.single, sizes, strict=True))
        if (m, n, k) != self.problem.single:
            self.require("enable_set_tail", "set_tail")
            self._told("set_tail")
        elif "set_tail" in self._lost:
            self._told("set_tail")
        self.problem.single = m, n, k

    def set_org_shape(self, *sizes: int) -> None:
        """M, N, the K of A and of B, and the N of C or 0: those of the whole matrices."""
        if (given := tuple(map(index, sizes))) != self.problem.original:
            self.require("enable_set_org_shape", "set_org_shape")
        self.problem.original = given
        if self.link and self.link.by_message:  # its message takes the place of the one that was being put together
            self._lost, self._unsent = self._lost | self._unsent, set()

    def set_workspace(self, workspace: Tensor) -> None:
        """Where asynchronous calls leave their results."""
        self.results.workspace = reinterpret(self.core, workspace, self.problem.kind.c.dtype, named=False)

    def set_hf32(self, on: bool, ties_to_zero: bool) -> None:
        """On the cube core."""
        if self._link.computes:
            with self._link.request(fair=False) as pipeline:
                mmad.set_hf32_mode(pipeline.core, on)
                mmad.set_hf32_trans_mode(pipeline.core, ties_to_zero)

    def _begin(self, call: str) -> int:
        """A product starts. Returns the first byte of L1 that it may use."""
        core, by_message = self.core, self._link.by_message
        if not self._fresh and (by_message or call == "iterate_all"):
            self.problem.product(0)  # it may lack more than that
            core.error("argument.matmul-spent", call=call)
        if by_message and not self.config.iterate_mode & MODES[call]:
            core.error("argument.matmul-left-out", call=call, option="iterate_mode")
        if self._lost:
            core.error("argument.matmul-late-shape", calls=sorted(self._lost))
        if by_message and "set_bias" not in self._unsent | self._lost:
            self.problem.bias = None  # each message says whether there is one
        if self.config.is_partial_output and call != "iterate":
            core.fatal("argument.matmul-config", conflict="partial-output")
        self._fresh, self._unsent, self._lost = False, set(), set()
        return Pipeline.of(self._link.cube).starts[0]

    @contextmanager
    def _working(self, fair: bool = True, ends: bool = True) -> Iterator[Pipeline]:
        """A request. A cube core that serves others `ends` each whole product by itself."""
        with self._link.request(fair=fair) as pipeline:
            is_direct = type(self._link) is Link
            if is_direct and pipeline.user not in (None, self):
                self.core.warn("race.matmul-no-end")
            pipeline.user = self
            yield pipeline
            if ends and not is_direct:
                pipeline.end()
