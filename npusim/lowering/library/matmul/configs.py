"""What a Matmul is told before it starts: the forms of its matrices, its configuration and its tiling."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from npusim.isa.machine import Space
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import BatchMode, BatchOutMode, IterateMode, IterateOrder, LayoutMode, ScheduleType

IN_L1 = BatchMode.BATCH_LESS_THAN_L1
Format = Enum("Format", "ND NZ ND_ALIGN SCALAR VECTOR")
"""The 910B's members of CubeFormat, of which pyasc has the first two."""
Policy = Enum("Policy", "DEFAULT UPPER_TRIANGLE LOWER_TRIANGLE N_BUFFER_33")


class Form(NamedTuple):
    """A MatmulType. A `shared` factor is the same for both vector cores of a block."""

    space: Space
    format: Format
    dtype: DataType
    is_trans: bool = False
    layout: LayoutMode = LayoutMode.NONE
    shared: bool = False
    sparse: bool = False


class CubeTiling(NamedTuple):
    """The words of a TCubeTiling, in its order."""

    used_core_num: int = 0
    m: int = 0
    n: int = 0
    k_a: int = 0
    k_b: int = 0
    single_core_m: int = 0
    single_core_n: int = 0
    single_core_k: int = 0
    base_m: int = 0
    base_n: int = 0
    base_k: int = 0
    depth_a1: int = 0
    depth_b1: int = 0
    step_m: int = 0
    step_n: int = 0
    is_bias: int = 0
    trans_length: int = 0
    iterate_order: int = 0
    share_mode: int = 0
    share_l1_size: int = 0
    share_l0c_size: int = 0
    share_ub_size: int = 0
    batch_m: int = 0
    batch_n: int = 0
    single_batch_m: int = 0
    single_batch_n: int = 0
    step_k_a: int = 0
    step_k_b: int = 0
    depth_a_l1_cache_ub: int = 0
    depth_b_l1_cache_ub: int = 0
    db_l0a: int = 0
    db_l0b: int = 0
    db_l0c: int = 0
    a_layout_info_b: int = 0
    a_layout_info_s: int = 0
    a_layout_info_n: int = 0
    a_layout_info_g: int = 0
    a_layout_info_d: int = 0
    b_layout_info_b: int = 0
    b_layout_info_s: int = 0
    b_layout_info_n: int = 0
    b_layout_info_g: int = 0
    b_layout_info_d: int = 0
    c_layout_info_b: int = 0
    c_layout_info_s1: int = 0
    c_layout_info_n: int = 0
    c_layout_info_g: int = 0
    c_layout_info_s2: int = 0
    batch_num: int = 0
    mx_type_para: int = 0


@dataclass
class MatmulConfig:
    """The fields are the vendor's."""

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

    @property
    def in_bulk(self) -> bool:
        """Whether it is one of the MDL schedules, which bring several tiles to L1 in one copy."""
        return bool(self.do_multi_data_load or self.do_special_mdl)

    @property
    def in_pairs(self) -> bool:
        """Whether two tiles of C are in L0C at once."""
        return self.schedule_type == ScheduleType.OUTER_PRODUCT or bool(self.do_special_mdl)


class Kind(NamedTuple):
    """All that is fixed when a kernel is compiled."""

    a: Form
    b: Form
    c: Form
    config: MatmulConfig
    policy: Policy = Policy.DEFAULT
