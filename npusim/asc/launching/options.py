"""The options of `jit`, and the cores that they ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from npusim.asc.runtime.config import KernelType
from npusim.errors import InputError
from npusim.runtime.launch import Grid

# Cube cores and vector cores in a block, and whether cross-core flags work.
BLOCKS: dict[KernelType, tuple[int, int, bool]] = {
    KernelType.AIV_ONLY: (0, 1, False),
    KernelType.AIC_ONLY: (1, 0, False),
    KernelType.MIX_AIV_HARD_SYNC: (0, 1, True),
    KernelType.MIX_AIC_HARD_SYNC: (1, 0, True),
    KernelType.MIX_AIV_1_0: (0, 1, True),
    KernelType.MIX_AIC_1_0: (1, 0, True),
    KernelType.MIX_AIC_1_1: (1, 1, True),
    KernelType.MIX_AIC_1_2: (1, 2, True),
}


@dataclass
class CodegenOptions:
    """Settings of pyasc's translator. They change nothing here."""

    capture_exceptions: bool = True
    ir_multithreading: bool = True


@dataclass
class CompileOptions:
    """`kernel_type`, `auto_sync`, `matmul_cube_only` and `insert_sync` change what a kernel does; the rest do not."""

    debug: bool = False
    strip_loc: bool = False
    verify_sync: bool = False
    print_ir_before_all: bool = False
    run_passes: bool = True
    kernel_type: KernelType | None = None
    opt_level: int | None = 3
    auto_sync: bool | None = True
    auto_sync_log: str | None = ""
    bisheng_options: tuple[str, ...] | None = None
    always_compile: bool = False
    matmul_cube_only: bool = False
    insert_sync: bool | None = None


@dataclass(frozen=True)
class LaunchOptions:
    """What the brackets of `kernel[core_num, stream]` hold. The stream changes nothing here."""

    core_num: int = 0
    stream: Any = None


def grid_of(blocks: int, options: Mapping[str, Any], has_matmul: bool) -> Grid:
    kind = options.get("kernel_type")
    if not isinstance(kind, KernelType | None):
        raise InputError(f"kernel_type must be a KernelType, not {kind!r}")
    if kind is None and has_matmul:
        kind = KernelType.AIC_ONLY if options.get("matmul_cube_only") else KernelType.MIX_AIC_1_2
    return Grid(blocks, *BLOCKS[kind or KernelType.AIV_ONLY], auto_sync=bool(options.get("auto_sync", True)))
