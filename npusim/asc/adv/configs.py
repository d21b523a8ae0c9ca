"""MatmulType, and the calls and structs that make a MatmulConfig.

pyasc 1.1.1 leaves `do_norm` set in all of them, so each gives the Norm schedule with the options that it names.
"""

from dataclasses import dataclass, replace
from typing import Any

from npusim.asc.adv.tiling import MatmulApiStaticTiling
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import BatchMode, CubeFormat, IterateOrder, LayoutMode, ScheduleType, TPosition
from npusim.lowering.library.matmul.configs import IN_L1, MatmulConfig


@dataclass(frozen=True)
class MatmulType:
    """Where a matrix lies, and in what form."""

    position: TPosition
    format: CubeFormat
    dtype: DataType
    is_trans: bool = False
    layout: LayoutMode = LayoutMode.NONE


@dataclass
class MatmulShapeParams:
    """An argument of `get_mm_config`."""

    single_core_m: int = 0
    single_core_n: int = 0
    single_core_k: int = 0
    basic_m: int = 0
    basic_n: int = 0
    basic_k: int = 0


@dataclass
class MatmulQuantParams:
    """An argument of `get_mm_config`."""

    is_per_tensor: bool = False
    has_anti_quant_offset: bool = False


@dataclass
class MatmulBatchParams:
    """An argument of `get_mm_config`."""

    is_b_batch: bool = False
    batch_mode: BatchMode = IN_L1
    is_bias_batch: bool = False


@dataclass
class MatmulFuncParams:
    """An argument of `get_mm_config`."""

    intrinsics_limit: bool = False
    en_vec_nd2_nz: bool = False
    enable_double_cache: bool = False
    enable_l1_cache: bool = False
    do_mte2_pre_load: int = 0
    iterate_order: IterateOrder = IterateOrder.ORDER_M
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    enable_reuse: bool = True
    enable_ub_reuse: bool = False
    is_partial_output: bool = False
    is_a2_b2_shared: bool = False
    is_enable_channel_split: bool = False
    enable_kdim_reorder_load: bool = False


def get_normal_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    is_vec_nd2_nz: bool = False,
    bmm_mode: BatchMode = IN_L1,
    is_msg_reuse: bool = True,
    iterate_order: IterateOrder = IterateOrder.ORDER_M,
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT,
    en_unit_flag: bool = True,
) -> MatmulConfig:
    """The Norm schedule."""
    config = _config(intrinsics_limit, batch_loop, bmm_mode, en_vec_nd2nz=is_vec_nd2_nz, enable_reuse=is_msg_reuse)
    return replace(config, iterate_order=iterate_order, schedule_type=schedule_type, en_unit_flag=en_unit_flag)


def get_basic_config(
    basic_m: int,
    basic_n: int,
    basic_k: int,
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    bmm_mode: BatchMode = IN_L1,
) -> MatmulConfig:
    """For products of whole tiles, whose size is fixed here."""
    return _config(intrinsics_limit, batch_loop, bmm_mode, basic_m=basic_m, basic_n=basic_n, basic_k=basic_k)


def get_special_basic_config(
    basic_m: int,
    basic_n: int,
    basic_k: int,
    single_core_m: int,
    single_core_n: int,
    single_core_k: int,
    step_m: int,
    step_n: int,
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    bmm_mode: BatchMode = IN_L1,
) -> MatmulConfig:
    """The same, with each core's share fixed too."""
    config = get_basic_config(basic_m, basic_n, basic_k, intrinsics_limit, batch_loop, bmm_mode)
    config = replace(config, single_core_m=single_core_m, single_core_n=single_core_n, single_core_k=single_core_k)
    return replace(config, step_m=step_m, step_n=step_n)


def get_ib_share_norm_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    is_vec_nd2_nz: bool = False,
    bmm_mode: BatchMode = IN_L1,
    is_double_cache: bool = False,
    en_unit_flag: bool = True,
) -> MatmulConfig:
    """For an operand that two vector cores share."""
    config = _config(intrinsics_limit, batch_loop, bmm_mode, en_vec_nd2nz=is_vec_nd2_nz)
    return replace(config, enable_double_cache=is_double_cache, en_unit_flag=en_unit_flag)


def get_special_mdl_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    do_mte2_pre_load: int = 0,
    is_vec_nd2_nz: bool = False,
    is_per_tensor: bool = False,
    has_anti_quant_offset: bool = False,
) -> MatmulConfig:
    """The options of the SpecialMDL schedule."""
    config = _config(intrinsics_limit, batch_loop, IN_L1, do_mte2_preload=do_mte2_pre_load, en_vec_nd2nz=is_vec_nd2_nz)
    return replace(config, is_per_tensor=is_per_tensor, has_anti_quant_offset=has_anti_quant_offset)


def get_mdl_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    do_mte2_preload: int = 0,
    is_vec_nd2_nz: bool = False,
    is_per_tensor: bool = False,
    has_anti_quant_offset: bool = False,
    en_unit_flag: bool = False,
    is_msg_reuse: bool = True,
    enable_ub_reuse: bool = True,
    enable_l1_cache_ub: bool = False,
    enable_mix_dual_master: bool = False,
    enable_kdim_reorder_load: bool = False,
) -> MatmulConfig:
    """The options of the MDL schedule. To get it, write `MatmulConfig(do_norm=False, do_multi_data_load=True)`."""
    return replace(
        get_special_mdl_config(
            intrinsics_limit, batch_loop, do_mte2_preload, is_vec_nd2_nz, is_per_tensor, has_anti_quant_offset
        ),
        en_unit_flag=en_unit_flag,
        enable_reuse=is_msg_reuse,
        enable_ub_reuse=enable_ub_reuse,
        enable_l1_cache_ub=enable_l1_cache_ub,
        enable_mix_dual_master=enable_mix_dual_master,
        enable_kdim_reorder_load=enable_kdim_reorder_load,
    )


def _config(intrinsics_check: bool, is_n_batch: bool, batch_mode: BatchMode, **others: Any) -> MatmulConfig:
    return MatmulConfig(intrinsics_check=intrinsics_check, is_n_batch=is_n_batch, batch_mode=batch_mode, **others)


def get_mm_config(*args: Any, **kwargs: Any) -> MatmulConfig:
    """pyasc 1.1.1 reads none of the arguments, and always gives this."""
    return MatmulConfig(iterate_order=IterateOrder.ORDER_M, is_bias_batch=False, enable_reuse=False)


def get_matmul_api_tiling(
    mm_cfg: MatmulConfig,
    a_type: MatmulType,
    b_type: MatmulType,
    c_type: MatmulType,
    bias_type: MatmulType,
    l1_size: int | None = None,
) -> MatmulApiStaticTiling:
    """The sizes that the config fixes, as a tiling."""
    sizes = {f"base_{axis}": getattr(mm_cfg, f"basic_{axis}") for axis in "mnk"}
    sizes |= {f"single_core_{axis}": getattr(mm_cfg, f"single_core_{axis}") for axis in "mnk"}
    return MatmulApiStaticTiling(**{name: size for name, size in sizes.items() if size})
