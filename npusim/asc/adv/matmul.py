"""`Matmul`: C = A B + bias, tile by tile. In a mixed kernel the vector cores call it, and their cube core does it."""

import itertools
from collections.abc import Iterator
from operator import index
from typing import Any

from npusim.asc.adv.configs import MatmulType
from npusim.asc.adv.tiling import TCubeTiling
from npusim.asc.buffers import TPipe
from npusim.asc.python.core import Return, here
from npusim.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor, Tensor
from npusim.lowering import tensors
from npusim.lowering.library.matmul import products as lowered
from npusim.lowering.library.matmul import registration
from npusim.lowering.library.matmul.batches import Batch
from npusim.lowering.library.matmul.configs import CubeTiling, Form, Format, Kind, MatmulConfig
from npusim.lowering.library.matmul.products import MatrixOffset


def _global(tensor: tensors.Tensor) -> GlobalTensor:
    result = tensors.tensor_of(tensor.view, -1, GlobalTensor)
    result.address, result.shift = tensor.address, None
    return result


def _batch(counts: tuple[int, int], stride_a: int, stride_b: int, dense: bool) -> Batch:
    return Batch((index(counts[0]), index(counts[1])), (index(stride_a), index(stride_b)), bool(dense))


def _form(given: MatmulType) -> Form:
    return Form(tensors.SPACES[given.position], Format[given.format.name], given.dtype, given.is_trans, given.layout)


def _words(tiling: TCubeTiling) -> CubeTiling:
    return CubeTiling(*(index(getattr(tiling, name)) for name in TCubeTiling.struct_fields))


class Matmul:
    """Make one from the types of its matrices, and pass it to `register_matmul`."""

    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: MatmulConfig | None = None,
        matmul_policy: int = 0,
    ) -> None:
        self._matmul = lowered.Matmul(here(), Kind(_form(a), _form(b), _form(c), matmul_config or MatmulConfig()))
        self._problem = self._matmul.problem

    def _here(self) -> lowered.Matmul:
        """The object below, with the core's site set to the call of our caller."""
        here()
        return self._matmul

    def init(self, tiling: TCubeTiling) -> None:
        """Give it its tiling, or another."""
        self._here().init(_words(tiling))

    def end(self) -> None:
        """Call it after the last product."""
        self._here().end()

    # What to multiply

    def set_tensor_a(self, tensor: Any = None, transpose: bool = False, *, scalar: float | None = None) -> None:
        """A tensor in GM or UB, or a number that stands for every element."""
        self._here().set_factor(self._problem.a, tensor if scalar is None else scalar, transpose)

    def set_tensor_b(self, tensor: Any = None, transpose: bool = False, *, scalar: float | None = None) -> None:
        """As `set_tensor_a`."""
        self._here().set_factor(self._problem.b, tensor if scalar is None else scalar, transpose)

    def set_bias(self, tensor: Tensor) -> None:
        """A value for each column of C."""
        self._here().set_bias(tensor)

    def disable_bias(self) -> None:
        """Later products have none."""
        self._here().disable_bias()

    def set_quant_scalar(self, quant_scalar: int) -> None:
        """The bits of a float32 scale, in Fixpipe's quantisation word."""
        self._here().set_quant_scalar(quant_scalar)

    def set_quant_vector(self, quant_vector: GlobalTensor) -> None:
        """Such a word for each column."""
        self._here().set_quant_vector(quant_vector)

    def set_tail(self, tail_m: int = -1, tail_n: int = -1, tail_k: int = -1) -> None:
        """This core's sizes, where they are not the tiling's; -1 keeps one."""
        self._here().set_tail(tail_m, tail_n, tail_k)

    def set_single_shape(self, single_m: int, single_n: int, single_k: int) -> None:
        """The same as `set_tail`."""
        self._here().set_tail(single_m, single_n, single_k)

    def set_org_shape(
        self, org_m: int, org_n: int, org_ka: int, org_kb: int | None = None, org_kc: int | None = None
    ) -> None:
        """The sizes of the whole matrices, which give the pitch of their rows. `org_kc` is the width of C."""
        sizes = org_m, org_n, org_ka, org_ka if org_kb is None else org_kb, 0 if org_kc is None else org_kc
        self._here().set_org_shape(*sizes)

    def set_batch_num(self, batch_a: int, batch_b: int) -> None:
        """For the form of `iterate_batch` that takes no counts."""
        self._matmul.set_batch_num(batch_a, batch_b)

    def set_workspace(self, addr: GlobalTensor | GlobalAddress, size: int | None = None) -> None:
        """Where asynchronous calls leave their results."""
        self._here().set_workspace(addr._tensor() if isinstance(addr, GlobalAddress) else addr)

    def set_hf32(self, enable_hf32: bool = False, trans_mode: int = 0) -> None:
        """As `set_hf32_mode` and `set_hf32_trans_mode`, on the cube core."""
        self._here().set_hf32(bool(enable_hf32), bool(trans_mode))

    def set_self_define_data(self, data_ptr: Any) -> None:
        """Only callbacks read this, and pyasc has none."""

    def set_user_def_info(self, tiling_ptr: GlobalAddress) -> None:
        """Only callbacks read this, and pyasc has none."""

    def set_sparse_index(self, index_global: GlobalTensor) -> None:
        """It needs a SparseMatmulType, which pyasc lacks."""
        self._here().set_sparse_index(index_global)

    # A tile at a time

    def iterate(self, en_partial_sum: bool = False, sync: bool = True, local_c_matrix: Any = None) -> Iterator[int]:
        """Write `with matmul.iterate() as count:`, whose body runs once for each tile of C."""
        return _turns(self._matmul, bool(en_partial_sum), bool(sync), local_c_matrix)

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
        if not isinstance(tensor, Tensor):
            return _global(self._here().next_result(None))
        return self._here().get_tensor_c(tensor, en_atomic, bool(en_sequential_write), optional_tensor, sync)

    def async_get_tensor_c(self, c: LocalTensor) -> None:
        """Start to copy the next asynchronous result into UB."""
        self._here().next_result(c, wait=False)

    def wait_get_tensor_c(self) -> None:
        """Have the vector unit wait for that copy."""
        self._here().wait_for_result()

    def get_offset_c(self) -> MatrixOffset:
        """Where the current tile lies in C."""
        return self._here().get_offset_c()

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
        options = map(bool, (sync, en_sequential_write, wait_iterate_all, fake_msg))
        self._here().iterate_all(tensor, en_atomic, *options)

    def wait_iterate_all(self) -> None:
        """Wait for a call that was made with `sync=False` and asked to be waited for."""
        self._here().wait()

    wait_iterate_batch = wait_iterate_all

    def iterate_batch(self, tensor: Tensor, *args: Any, **kwargs: Any) -> None:
        """`(tensor, batch_a, batch_b, en_sequential_write, ...)`; or after `set_batch_num`,
        `(tensor, en_partial_sum, en_atomic, en_sequential_write, ...)`."""
        counted = "batch_a" in kwargs or (args and type(args[0]) is not bool)
        (self._batch if counted else self._batch_as_set)(tensor, *args, **kwargs)

    def _batch_as_set(
        self, tensor: Tensor, en_partial_sum: bool, en_atomic: int, en_sequential_write: bool, *rest: Any, **named: Any
    ) -> None:
        named |= {"en_partial_sum": en_partial_sum, "en_atomic": en_atomic}
        self._batch(tensor, *self._matmul.batches, en_sequential_write, *rest, **named)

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
        batch = _batch((batch_a, batch_b), matrix_stride_a, matrix_stride_b, en_sequential_write)
        self._here().iterate_batch(tensor, batch, bool(en_partial_sum), en_atomic or 0, sync, bool(wait_iterate_batch))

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
        batch = _batch((batch_a, batch_b), matrix_stride_a, matrix_stride_b, en_sequential_write)
        self._here().iterate_n_batch(batch_loop, batch, False, 0, sync, wait_iterate_batch)

    def get_batch_tensor_c(self, *args: Any, **kwargs: Any) -> Any:
        """`([tensor,] batch_a, batch_b, ...)`: the next batch of `iterate_n_batch`, copied to UB or where it lies."""
        tensor = args[0] if args and isinstance(args[0], Tensor) else kwargs.get("tensor")
        result = self._here().next_result(tensor)
        return _global(result) if tensor is None else None


def _turns(matmul: lowered.Matmul, adding: bool, sync: bool, into: Tensor | None) -> Iterator[int]:
    """Each is a call from the loop's own line."""
    for count in itertools.count():
        if not (here() and matmul.iterate(adding, sync, into)):
            return
        yield count


def register_matmul(pipe: TPipe, workspace: GlobalAddress, matmul: Matmul, tiling: TCubeTiling | None = None) -> None:
    """In a mixed kernel, the cube core goes no further: it serves its vector cores until they have finished."""
    core = here()
    core.objects[Matmul] = matmul
    if registration.register(core, workspace._tensor(), [(matmul._matmul, None if tiling is None else _words(tiling))]):
        raise Return
