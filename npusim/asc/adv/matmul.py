"""`Matmul`: C = A B + bias, tile by tile. In a mixed kernel the vector cores call it, and their cube core does it."""

from collections import deque
from collections.abc import Iterator
from operator import index
from typing import Any, NamedTuple

from npusim.asc import scalars
from npusim.asc.adv import link
from npusim.asc.adv.configs import MatmulConfig, MatmulType
from npusim.asc.adv.link import Client, Link
from npusim.asc.adv.matrices import SIDE, Matrix, up
from npusim.asc.adv.pipeline import Pipeline, Product, Store, Sum, Tile, retyped
from npusim.asc.adv.problem import Operand, Problem
from npusim.asc.adv.tiling import TCubeTiling
from npusim.asc.cube import ACCUMULATORS, set_hf32_mode, set_hf32_trans_mode
from npusim.asc.dtypes import FLOATS, int32, uint64
from npusim.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor, Tensor
from npusim.asc.tpipe import TPipe
from npusim.asc.unsupported import refuse
from npusim.isa.machine import COUNTER_LIMIT, Pipe
from npusim.runtime.core import Core, here
from npusim.runtime.faults import Effect


class MatrixOffset(NamedTuple):
    offset: int
    row: int
    col: int
    height: int
    width: int


class Result(NamedTuple):
    """What an asynchronous call has put in the workspace. It is there once only `later` replies are outstanding."""

    matrix: Matrix
    rows: int
    columns: int
    later: int


class Matmul:
    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: MatmulConfig | None = None,
        matmul_policy: int = 0,
    ) -> None:
        core = here()
        if a.dtype is not b.dtype or a.dtype not in ACCUMULATORS or a.dtype.bitwidth < 8:
            message = f"Matmul cannot multiply {a.dtype} by {b.dtype}"
            core.fatal("type", message, "make both float16, bfloat16, float32 or int8")
        self._problem = Problem(core, (a, b, c), matmul_config or MatmulConfig())
        if self._problem.config.enable_mix_dual_master:
            refuse(core, "Matmul with enable_mix_dual_master")
        self._workspace: GlobalTensor | None = None
        self._sum: Sum | None = None
        self._unread = False
        self._results: deque[Result] = deque()
        self._batches = 1, 1

    @property
    def _link(self) -> Link:
        core = self._problem.core
        if Link not in core.library:
            core.fatal("argument", "no Matmul has been registered", "call asc.adv.register_matmul first")
        return core.library[Link]

    def init(self, tiling: TCubeTiling) -> None:
        here()
        self._problem.tiling = tiling

    def end(self) -> None:
        here()
        self._link.wait()
        self._unread = False

    # What to multiply

    def set_tensor_a(self, tensor: Any = None, transpose: bool = False, *, scalar: float | None = None) -> None:
        """A tensor in GM or UB, or a number that stands for every element."""
        self._set(here(), self._problem.a, tensor if scalar is None else scalar, transpose)

    def set_tensor_b(self, tensor: Any = None, transpose: bool = False, *, scalar: float | None = None) -> None:
        self._set(here(), self._problem.b, tensor if scalar is None else scalar, transpose)

    def _set(self, core: Core, operand: Operand, source: Any, transpose: bool) -> None:
        dtype = operand.type.dtype
        if transpose and not operand.type.is_trans:
            core.fault("argument", "this matrix is transposed, but its MatmulType is not", "pass is_trans=True to it")
        if isinstance(source, Tensor) and source.dtype is not dtype:
            message = f"`{source.view.name}` holds {source.dtype}, but its MatmulType says {dtype}"
            core.fatal("type", message, "make them agree")
        operand.source = self._in_gm(source) if isinstance(source, Tensor) else scalars.number(source, dtype)
        operand.transposed = bool(transpose)

    def _in_gm(self, tensor: Any) -> GlobalTensor:
        return link.send(self._link, tensor) if isinstance(tensor, LocalTensor) else tensor[0:]

    def set_bias(self, tensor: Tensor) -> None:
        core, problem = here(), self._problem
        if tensor.dtype.is_float() != problem.a.type.dtype.is_float() or tensor.dtype not in (*FLOATS, int32):
            message = f"a bias of {tensor.dtype} does not go with factors of {problem.a.type.dtype}"
            core.fatal("type", message, "use int32 with int8 factors, and float32 or float16 with the others")
        if not problem.tiling.is_bias:
            core.fault(
                "argument",
                "the tiling leaves no room for a bias",
                "set its is_bias, or call enable_bias(True)",
                effect=Effect.NONE,
            )
        problem.bias = self._in_gm(tensor)

    def disable_bias(self) -> None:
        self._problem.bias = None

    def set_quant_scalar(self, quant_scalar: int) -> None:
        """The bits of a float32 scale, in Fixpipe's quantisation word."""
        self._problem.scale = index(quant_scalar) % (1 << 64)

    def set_quant_vector(self, quant_vector: GlobalTensor) -> None:
        core = here()
        if quant_vector.dtype.bitwidth != 64:
            core.fatal("type", f"`{quant_vector.view.name}` holds {quant_vector.dtype}", "pass uint64 words")
        self._problem.scale = retyped(core, quant_vector, uint64)

    def set_tail(self, tail_m: int = -1, tail_n: int = -1, tail_k: int = -1) -> None:
        """This core's sizes, where they are not the tiling's; -1 keeps one."""
        sizes = zip(self._problem.single, (tail_m, tail_n, tail_k), strict=True)
        m, n, k = (old if new == -1 else index(new) for old, new in sizes)
        self._problem.single = m, n, k

    def set_single_shape(self, single_m: int, single_n: int, single_k: int) -> None:
        self.set_tail(single_m, single_n, single_k)

    def set_org_shape(
        self, org_m: int, org_n: int, org_ka: int, org_kb: int | None = None, org_kc: int | None = None
    ) -> None:
        """The sizes of the whole matrices, which give the pitch of their rows. `org_kc` is the width of C."""
        sizes = org_m, org_n, org_ka, org_ka if org_kb is None else org_kb, 0 if org_kc is None else org_kc
        self._problem.original = tuple(map(index, sizes))

    def set_batch_num(self, batch_a: int, batch_b: int) -> None:
        self._batches = index(batch_a), index(batch_b)

    def set_workspace(self, addr: GlobalTensor | GlobalAddress, size: int | None = None) -> None:
        """Where asynchronous calls leave their results."""
        core, tensor = here(), GlobalTensor()
        tensor.set_global_buffer(addr if isinstance(addr, GlobalAddress) else addr.get_phy_addr())
        self._workspace = retyped(core, tensor, self._problem.c.type.dtype)

    def set_hf32(self, enable_hf32: bool = False, trans_mode: int = 0) -> None:
        here()
        with self._link.request(fair=False):
            set_hf32_mode(bool(enable_hf32))
            set_hf32_trans_mode(bool(trans_mode))

    def set_self_define_data(self, data_ptr: Any) -> None:
        """Only callbacks read this, and pyasc has none."""

    def set_user_def_info(self, tiling_ptr: GlobalAddress) -> None:
        """Only callbacks read this, and pyasc has none."""

    def set_sparse_index(self, index_global: GlobalTensor) -> None:
        refuse(here(), "Matmul.set_sparse_index")

    # A tile at a time

    def iterate(self, en_partial_sum: bool = False, sync: bool = True, local_c_matrix: Any = None) -> Iterator[int]:
        """Write `with matmul.iterate() as count:`, whose body runs once for each tile of C."""
        if local_c_matrix is not None:
            refuse(here(), "Matmul.iterate with local_c_matrix")
        ahead = not sync and isinstance(self._link, Client)
        return self._run_ahead() if ahead else self._step(bool(en_partial_sum))

    def _step(self, adding: bool) -> Iterator[int]:
        product = self._problem.product()
        for count, tile in enumerate(self._problem.tiles()):
            self._multiply(product, tile, adding)
            yield count

    def _multiply(self, product: Product, tile: Tile, adding: bool) -> None:
        core = here()
        if adding and (self._sum is None or self._sum.tile[:4] != tile[:4]):
            fix = "it needs C to be a single tile, and an earlier iterate without en_partial_sum"
            core.fatal("argument", "en_partial_sum has no such tile in L0C to add to", fix)
        with self._link.request(fair=not (adding or self._unread)) as pipeline:
            self._sum, self._unread = pipeline.multiply(product, tile, self._sum if adding else None), True

    def _run_ahead(self) -> Iterator[int]:
        problem = self._problem
        product, work = problem.product(), problem.sequence(self._start_ahead())
        with self._link.request() as pipeline:
            for i, (tile, place) in enumerate(work):
                pipeline.store(pipeline.multiply(product, tile), place, 0, 0, problem.store(0))
                size = tile.height * up(tile.width, SIDE if place.fractal else 1)
                self._announce(Matrix(place.tensor, size), (1, size), i, len(work))
        yield from range(len(work))

    def _start_ahead(self) -> GlobalTensor:
        core = here()
        if self._workspace is None:
            core.fatal("argument", "this call leaves its results in a workspace, and has none", "call set_workspace")
        self._link.wait()
        self._results.clear()
        return self._workspace

    def _announce(self, matrix: Matrix, shape: tuple[int, int], number: int, total: int) -> None:
        """A counter holds only so many replies, so the last stands for all the rest."""
        replies = min(total, COUNTER_LIMIT - 1)
        if number < replies - 1 or number == total - 1:
            self._link.reply()
        self._results.append(Result(matrix, *shape, max(replies - 1 - number, 0)))

    def _next_result(self, core: Core, tensor: Any, wait: bool = True) -> GlobalTensor:
        if not self._results:
            fix = "start one with `with matmul.iterate(sync=False):` or iterate_n_batch, and take each result once"
            core.fatal("argument", "no asynchronous result is on its way, so the core would wait for ever", fix)
        result = self._results.popleft()
        self._link.wait(result.later)
        if isinstance(tensor, GlobalTensor):
            fix = "pass a LocalTensor, or none to get the result where it lies; or use a synchronous iterate"
            core.fatal("argument", "an asynchronous result is already in GM, and is not copied within it", fix)
        if tensor is not None:
            link.receive(self._link, tensor, result.matrix, result.rows, min(result.columns, tensor.get_size()), wait)
        return result.matrix.tensor

    def get_tensor_c(
        self,
        tensor: Any = None,
        en_atomic: int = 0,
        en_sequential_write: bool = False,
        sync: bool = True,
        optional_tensor: LocalTensor | None = None,
    ) -> Any:
        """Store the current tile at its place in C, or with `en_sequential_write` densely at the start of `tensor`.

        Without a tensor, return the next asynchronous result where it lies in the workspace.
        `optional_tensor` gets a copy of the start of `tensor`.
        """
        core, problem = here(), self._problem
        if not isinstance(tensor, Tensor):
            return self._next_result(core, None)
        if self._results:
            self._next_result(core, tensor)
            return None
        if self._sum is None:
            core.fatal("argument", "no tile has been worked out", "call this inside `with matmul.iterate() as count:`")
        tile = self._sum.tile
        corner = (0, 0) if en_sequential_write else tile[:2]
        target = problem.target(self._destination(tensor), tile if en_sequential_write else None)
        self._check_room(tensor, target, corner[0] + tile.height, corner[1] + tile.width)
        with self._link.request(fair=False) as pipeline:
            pipeline.store(self._sum, target, *corner, problem.store(en_atomic))
            self._link.reply()
        self._collect(optional_tensor or tensor, target)
        self._unread = False
        return None

    def async_get_tensor_c(self, c: LocalTensor) -> None:
        self._next_result(here(), c, wait=False)

    def wait_get_tensor_c(self) -> None:
        core = here()
        if not core.cube:
            core.flags.order(Pipe.MTE2, Pipe.V)

    def get_offset_c(self) -> MatrixOffset:
        if self._sum is None:
            here().fatal("argument", "no tile has been worked out", "call this inside a synchronous iterate")
        row, column, height, width, *_ = self._sum.tile
        tiling, pitch = self._problem.tiling, self._problem.original[1]
        return MatrixOffset(row * pitch + column, row // tiling.base_m, column // tiling.base_n, height, width)

    def _destination(self, tensor: Any) -> GlobalTensor:
        if tensor.dtype is not (dtype := self._problem.c.type.dtype):
            message = f"`{tensor.view.name}` holds {tensor.dtype}, but the MatmulType of C says {dtype}"
            self._problem.core.fatal("type", message, "make them agree")
        return self._link.mirror(tensor) if isinstance(tensor, LocalTensor) else tensor

    def _check_room(self, tensor: Tensor, target: Matrix, rows: int, columns: int) -> None:
        needed = (rows - 1) * target.pitch + columns if not target.fractal else columns * rows
        if isinstance(tensor, LocalTensor) and needed > tensor.get_size():
            message = f"this result spans {needed:,} elements, but `{tensor.view.name}` has {tensor.get_size():,}"
            fix = "enlarge it; with en_sequential_write=True a tile needs only base_m * base_n"
            self._problem.core.fault("local-overrun", message, fix)

    def _collect(self, tensor: Tensor, target: Matrix) -> None:
        self._link.wait()
        if isinstance(tensor, LocalTensor):
            link.receive(self._link, tensor, Matrix(target.tensor, tensor.get_size()), 1, tensor.get_size())

    # All of C at once

    def iterate_all(
        self,
        tensor: Tensor,
        en_atomic: int = 0,
        sync: bool = True,
        en_sequential_write: bool | None = None,
        wait_iterate_all: bool | None = None,
        fake_msg: bool | None = None,
    ) -> None:
        """`en_sequential_write` stores tile after tile; as in the vendor's library, only in a mixed kernel."""
        here()
        problem = self._problem
        target, waits = problem.target(self._destination(tensor)), sync or isinstance(tensor, LocalTensor)
        self._check_room(tensor, target, *problem.single[:2])
        product, how = problem.product(), problem.store(en_atomic)
        with self._link.request() as pipeline:
            if en_sequential_write and isinstance(self._link, Client):
                for tile, place in problem.sequence(target.tensor):
                    pipeline.store(pipeline.multiply(product, tile), place, 0, 0, how)
            elif not fake_msg:
                self._whole(pipeline, [product], target, how)
            if waits or wait_iterate_all:
                self._link.reply()
        if waits:
            self._collect(tensor, target)

    def _whole(self, pipeline: Pipeline, products: list[Product], c: Matrix, how: Store, adding: bool = False) -> None:
        for tile in self._problem.tiles():
            self._sum = self._sum if adding else None
            for product in products:
                self._sum = pipeline.multiply(product, tile, self._sum)
            assert self._sum is not None
            pipeline.store(self._sum, c, tile.row, tile.column, how)

    def wait_iterate_all(self) -> None:
        here()
        self._link.wait()

    wait_iterate_batch = wait_iterate_all

    def iterate_batch(self, tensor: Tensor, *args: Any, **kwargs: Any) -> None:
        """`(tensor, batch_a, batch_b, en_sequential_write, ...)`; or after `set_batch_num`,
        `(tensor, en_partial_sum, en_atomic, en_sequential_write, ...)`."""
        here()
        counted = "batch_a" in kwargs or (args and type(args[0]) is not bool)
        (self._batch if counted else self._batch_as_set)(tensor, *args, **kwargs)

    def _batch_as_set(
        self, tensor: Tensor, en_partial_sum: bool, en_atomic: int, en_sequential_write: bool, *rest: Any, **named: Any
    ) -> None:
        named |= {"en_partial_sum": en_partial_sum, "en_atomic": en_atomic}
        self._batch(tensor, *self._batches, en_sequential_write, *rest, **named)

    def _batch(
        self,
        tensor: Tensor,
        batch_a: int,
        batch_b: int,
        en_sequential_write: bool,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
        en_partial_sum: bool | None = False,
        en_atomic: int | None = 0,
        sync: bool = True,
        wait_iterate_batch: bool | None = None,
    ) -> None:
        problem, c = self._problem, self._destination(tensor)
        counts, strides = (index(batch_a), index(batch_b)), (index(matrix_stride_a), index(matrix_stride_b))
        work, how = list(problem.batch(c, counts, strides)), problem.store(en_atomic or 0)
        waits = sync or isinstance(tensor, LocalTensor)
        self._check_room(tensor, Matrix(c, problem.single[1]), len(work) * problem.single[0], problem.single[1])
        with self._link.request() as pipeline:
            for products, target in work:
                self._whole(pipeline, products, target, how, bool(en_partial_sum))
            if waits or wait_iterate_batch:
                self._link.reply()
        if waits:
            self._collect(tensor, Matrix(c, 0))

    def iterate_n_batch(
        self,
        batch_loop: int,
        batch_a: int,
        batch_b: int,
        en_sequential_write: bool,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
        sync: bool = True,
        wait_iterate_batch: bool = False,
    ) -> None:
        """`batch_loop` batches, one after another, into the workspace."""
        problem, workspace = self._problem, self._start_ahead()
        if not problem.config.is_n_batch:
            fix = "give the Matmul matmul_config=asc.adv.get_normal_config(batch_loop=True)"
            here().fault("argument", "without is_n_batch in its config, the device skips this call", fix)
        counts, strides = (index(batch_a), index(batch_b)), (index(matrix_stride_a), index(matrix_stride_b))
        turns = [list(problem.batch(workspace, counts, strides, turn)) for turn in range(batch_loop)]
        with self._link.request() as pipeline:
            for turn, work in enumerate(turns):
                for products, target in work:
                    self._whole(pipeline, products, target, problem.store(0))
                first, (m, n, _) = work[0][1], problem.single
                side_by_side = first.pitch > n and not first.fractal
                shape = (m, len(work) * n) if side_by_side else (1, len(work) * m * n)
                self._announce(first if side_by_side else Matrix(first.tensor, shape[1]), shape, turn, len(turns))
        if sync:
            self._link.wait()

    def get_batch_tensor_c(self, *args: Any, **kwargs: Any) -> Any:
        """`([tensor,] batch_a, batch_b, ...)`: the next batch of `iterate_n_batch`, copied to UB or where it lies."""
        tensor = args[0] if args and isinstance(args[0], Tensor) else kwargs.get("tensor")
        result = self._next_result(here(), tensor)
        return result if tensor is None else None


def register_matmul(pipe: TPipe, workspace: GlobalAddress, matmul: Matmul, tiling: TCubeTiling | None = None) -> None:
    """In a mixed kernel, the cube core goes no further: it serves its vector cores until they have finished."""
    core = here()
    grid = core.launch.grid
    if not grid.cubes_per_block:
        message = "Matmul needs a cube core, and this launch has none"
        core.fatal("argument", message, "pass kernel_type=KernelType.MIX_AIC_1_2 to asc.jit")
    if tiling is not None:
        matmul.init(tiling)
    core.library["Matmul"] = True
    if core.cube and grid.vectors_per_block:
        link.serve(core)
    if Link not in core.library:
        core.library[Link] = Link(core) if core.cube else Client(core, workspace)
