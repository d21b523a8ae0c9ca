"""Matmul objects, with their constant tilings and callbacks. include/npusim/matmul/objects.h is the other side."""

import functools
import struct
from typing import Any, cast

from npusim.ascendc import addresses
from npusim.ascendc.core import CppCore
from npusim.isa.machine import BLOCK, Space
from npusim.lowering.dtypes import uint8
from npusim.lowering.enums import TPosition
from npusim.lowering.library.matmul import registration
from npusim.lowering.library.matmul.batches import Batch
from npusim.lowering.library.matmul.configs import CubeTiling, Form, Format, Kind, MatmulConfig, Policy
from npusim.lowering.library.matmul.matrices import SIDE, Part
from npusim.lowering.library.matmul.objects import MatmulObject
from npusim.lowering.library.matmul.pipeline import Sum
from npusim.lowering.library.matmul.problem import Operand
from npusim.lowering.library.matmul.products import Matmul
from npusim.lowering.numbers import Number
from npusim.lowering.params import FixpipeParamsV220
from npusim.lowering.tensors import SPACES, Tensor

TILING = struct.Struct(f"<{len(CubeTiling._fields)}i")
IN_L1 = {"a": 1, "b": 3}  # the numbers of A1 and B1 in the headers


class CppMatmul(Matmul):
    """`callbacks` are the addresses of the author's copies of A, of B and of C, or 0. Only a cube core knows them."""

    core: CppCore

    def __init__(self, core: CppCore, kind: Kind, constants: bytes | None, callbacks: list[int], direct: bool) -> None:
        super().__init__(core, kind, direct)
        self._constants, self.callbacks = constants and TILING.unpack(constants), callbacks
        self._info = self._data = 0
        self.meet(self)

    def meet(self, twin: MatmulObject) -> None:
        problem, (a, b, c) = self.problem, cast(CppMatmul, twin).callbacks
        problem.a.fetcher = functools.partial(self._fetch, a, problem.a) if a else None
        problem.b.fetcher = functools.partial(self._fetch, b, problem.b) if b else None
        problem.storer = functools.partial(self._store, c) if c else None

    def tiling_of(self, words: bytes | None) -> CubeTiling | None:
        """Constants take the place of the fields that they fix."""
        given = TILING.unpack(words or bytes(TILING.size))
        fixed = self._constants or (-1,) * len(given)
        tiling = CubeTiling(
            *(word if constant == -1 else constant for word, constant in zip(given, fixed, strict=True))
        )
        return tiling if words or tiling.single_core_m else None

    def init(self, tiling: Any) -> None:
        super().init(self.tiling_of(tiling) or self.core.fatal("argument.matmul-no-tiling"))

    def set_a(self, source: Tensor | Number, transpose: bool) -> None:
        """SetTensorA."""
        self.set_factor(self.problem.a, source, transpose)

    def set_b(self, source: Tensor, transpose: bool) -> None:
        """SetTensorB."""
        self.set_factor(self.problem.b, source, transpose)

    def set_user_def_info(self, word: int) -> None:
        """For the callbacks."""
        self._info = word

    def set_self_define_data(self, word: int) -> None:
        """For the callbacks."""
        self.require("enable_set_define_data", "set_self_define_data")
        self._data = word

    def batch(self, c: Tensor, counts: tuple[int, int] | None, a: int, b: int, dense: bool, *rest: Any) -> None:
        """IterateBatch; `a` and `b` are strides."""
        self.iterate_batch(c, Batch(counts or self.batches, (a, b), dense), *rest)

    def n_batch(self, count: int, counts: tuple[int, int], a: int, b: int, dense: bool, *rest: Any) -> None:
        """IterateNBatch."""
        self.iterate_n_batch(count, Batch(counts, (a, b), dense), *rest)

    def result_in_gm(self) -> tuple[int, int]:
        """The pointer to the next asynchronous result, and its elements."""
        size = self.results.next_size()
        return self._pointer(self.next_result(None)), size

    def _pointer(self, tensor: Tensor) -> int:
        if tensor.space is Space.GM:
            return self.core.running.origins[tensor.view.buffer] + tensor.address
        return addresses.on_chip(tensor.space, tensor.address)

    def _call(self, function: int, local: Tensor, other: Tensor, *words: int) -> None:
        cube, length = cast(CppCore, self.cube), local.end - local.address
        cube.call_back(
            function, local.view.id, local.address, length, self._pointer(other), self._info, self._data, *words
        )

    def _fetch(self, function: int, operand: Operand, dst: Tensor, part: Part) -> None:
        t, order = self.problem.tiling, 1 if operand.name == "a" else -1
        place = part.first // (t.base_m if operand.name == "a" else t.base_n), part.first_k // t.base_k
        self._call(function, dst, operand.source, *place[::order], *(part.outer, part.k)[::order], IN_L1[operand.name])

    def _store(self, function: int, dst: Tensor, total: Sum, params: FixpipeParamsV220, words: Tensor | None) -> None:
        t, tile, is_nz = self.problem.tiling, total.tile, self.problem.kind.c.format is Format.NZ
        mode = params.quant_pre if params.quant_pre.name not in ("F322F16", "F322BF16") else 0
        shape = -(-tile.width // SIDE), tile.height * SIDE * 4 // BLOCK, params.dst_stride, 0 if is_nz else tile.width
        rest = params.deq_scalar, tile.row // t.base_m, tile.column // t.base_n, self._pointer(words) if words else 0
        self._call(function, total.tensor, dst, mode, *shape, params.unit_flag, *rest)


def _form(core: CppCore, name: str, position: TPosition, format: Any, **others: Any) -> Form:
    if (spelling := getattr(format, "name", format)) not in Format.__members__:
        core.fatal("argument.matmul-format", matrix=name, format=spelling)
    return Form(SPACES[position], Format[spelling], **others)


def make(core: CppCore, *arguments: Any) -> CppMatmul:
    """From the template's arguments."""
    *forms, config, policy, constants, callbacks, direct = arguments
    a, b, c = (_form(core, name, **fields) for name, fields in zip("abc", forms, strict=True))
    config["is_a2b2_shared"] = config.pop("is_a2_b2_shared")
    return CppMatmul(core, Kind(a, b, c, MatmulConfig(**config), Policy[policy]), constants, callbacks, direct)


def call(core: CppCore, matmul: CppMatmul, method: str, *arguments: Any) -> Any:
    """One of its methods. Those that give a tensor have no use for it here."""
    answer = getattr(matmul, method)(*arguments)
    return None if isinstance(answer, Tensor) else answer


def enlist(core: CppCore, matmul: CppMatmul, tiling: bytes | None) -> None:
    """One pair of REGIST_MATMUL_OBJ."""
    core.objects.setdefault(enlist, []).append((matmul, matmul.tiling_of(tiling)))


def register(core: CppCore, workspace: int) -> bool:
    """Those that have been enlisted. True on a cube core that has served its vector cores to the end."""
    if core.cube and not core.launch.grid.vectors_per_block:
        core.fatal("argument.matmul-no-client")
    tensor = core.operands.at(workspace, uint8, Space.GM) if workspace and not core.cube else None
    return registration.register(core, tensor, core.objects.pop(enlist))
