"""What a Matmul is told when it is compiled. Most of it picks among the vendor's schedules, and changes no result."""

from dataclasses import dataclass, replace
from typing import Any

from npusim.asc.adv.tiling import MatmulApiStaticTiling
from npusim.asc.dtypes import DataType
from npusim.asc.enums import (
    BatchMode,
    BatchOutMode,
    CubeFormat,
    IterateMode,
    IterateOrder,
    LayoutMode,
    ScheduleType,
    TPosition,
)

IN_L1 = BatchMode.BATCH_LESS_THAN_L1


@dataclass(frozen=True)
class MatmulType:
    position: TPosition
    format: CubeFormat
    dtype: DataType
    is_trans: bool = False
    layout: LayoutMode = LayoutMode.NONE


@dataclass
class MatmulConfig:
    do_norm: bool = True
    do_basic_block: bool = False
    do_multi_data_load: bool = False
    basic_m: int = 0
    basic_n: int = 0
    basic_k: int = 0
    intrinsics_check: bool = False
    is_n_batch: bool = False
    en_vec_nd2nz: bool = False
    do_special_basic_block: bool = False
    do_mte2_preload: int = 0
    single_core_m: int = 0
    single_core_n: int = 0
    single_core_k: int = 0
    step_m: int = 0
    step_n: int = 0
    base_mn: int = 0
    single_core_mn: int = 0
    en_unit_flag: bool = True
    is_per_tensor: bool = False
    has_anti_quant_offset: bool = False
    do_ib_share_norm: bool = False
    do_special_mdl: bool = False
    enable_init: bool = True
    batch_mode: BatchMode = IN_L1
    enable_end: bool = True
    enable_get_tensor_c: bool = True
    enable_set_org_shape: bool = True
    enable_set_bias: bool = True
    enable_set_tail: bool = True
    enable_quant_vector: bool = True
    enable_set_define_data: bool = True
    iterate_mode: IterateMode = IterateMode.ITERATE_MODE_DEFAULT
    enable_reuse: bool = True
    enable_ub_reuse: bool = False
    enable_l1_cache_ub: bool = False
    intra_block_part_sum: bool = False
    iterate_order: IterateOrder = IterateOrder.UNDEF
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    enable_double_cache: int = 0
    is_bias_batch: bool = True
    enable_static_pad_zeros: bool = False
    is_partial_output: bool = False
    enable_mix_dual_master: bool = False
    is_a2b2_shared: bool = False
    is_enable_channel_split: bool = False
    enable_kdim_reorder_load: bool = False
    is_co1_shared: bool = False
    shared_co1_buffer_size: int = 64 * 1024
    batch_out_mode: BatchOutMode = BatchOutMode.SINGLE_BATCH


@dataclass
class MatmulShapeParams:
    single_core_m: int = 0
    single_core_n: int = 0
    single_core_k: int = 0
    basic_m: int = 0
    basic_n: int = 0
    basic_k: int = 0


@dataclass
class MatmulQuantParams:
    is_per_tensor: bool = False
    has_anti_quant_offset: bool = False


@dataclass
class MatmulBatchParams:
    is_b_batch: bool = False
    batch_mode: BatchMode = IN_L1
    is_bias_batch: bool = False


@dataclass
class MatmulFuncParams:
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
    sizes = {f"base_{axis}": getattr(mm_cfg, f"basic_{axis}") for axis in "mnk"}
    sizes |= {f"single_core_{axis}": getattr(mm_cfg, f"single_core_{axis}") for axis in "mnk"}
    return MatmulApiStaticTiling(**{name: size for name, size in sizes.items() if size})
