"""The tilings that the host hands to the library."""

from npusim.asc.python.structs import Field, Struct
from npusim.lowering.dtypes import float32, int32


class TCubeTiling(Struct):
    """How a matrix product is cut: `single_core_*` for each core, and `base_*` for each Mmad."""

    used_core_num = Field(int32, 0)
    m = Field(int32, 0)
    n = Field(int32, 0)
    k_a = Field(int32, 0)
    k_b = Field(int32, 0)
    single_core_m = Field(int32, 0)
    single_core_n = Field(int32, 0)
    single_core_k = Field(int32, 0)
    base_m = Field(int32, 0)
    base_n = Field(int32, 0)
    base_k = Field(int32, 0)
    depth_a1 = Field(int32, 0)
    depth_b1 = Field(int32, 0)
    step_m = Field(int32, 0)
    step_n = Field(int32, 0)
    is_bias = Field(int32, 0)
    trans_length = Field(int32, 0)
    iterate_order = Field(int32, 0)
    share_mode = Field(int32, 0)
    share_l1_size = Field(int32, 0)
    share_l0c_size = Field(int32, 0)
    share_ub_size = Field(int32, 0)
    batch_m = Field(int32, 0)
    batch_n = Field(int32, 0)
    single_batch_m = Field(int32, 0)
    single_batch_n = Field(int32, 0)
    step_k_a = Field(int32, 0)
    step_k_b = Field(int32, 0)
    depth_a_l1_cache_ub = Field(int32, 0)
    depth_b_l1_cache_ub = Field(int32, 0)
    db_l0a = Field(int32, 0)
    db_l0b = Field(int32, 0)
    db_l0c = Field(int32, 0)
    a_layout_info_b = Field(int32, 0)
    a_layout_info_s = Field(int32, 0)
    a_layout_info_n = Field(int32, 0)
    a_layout_info_g = Field(int32, 0)
    a_layout_info_d = Field(int32, 0)
    b_layout_info_b = Field(int32, 0)
    b_layout_info_s = Field(int32, 0)
    b_layout_info_n = Field(int32, 0)
    b_layout_info_g = Field(int32, 0)
    b_layout_info_d = Field(int32, 0)
    c_layout_info_b = Field(int32, 0)
    c_layout_info_s1 = Field(int32, 0)
    c_layout_info_n = Field(int32, 0)
    c_layout_info_g = Field(int32, 0)
    c_layout_info_s2 = Field(int32, 0)
    batch_num = Field(int32, 0)


class SoftmaxTiling(Struct):
    """If `src_m` and `src_k` are the source's, `split_m` rows are taken at a time. Otherwise it is worked out anew."""

    src_m = Field(int32, 0)
    src_k = Field(int32, 0)
    src_size = Field(int32, 0)
    out_max_m = Field(int32, 0)
    out_max_k = Field(int32, 0)
    out_max_size = Field(int32, 0)
    split_m = Field(int32, 0)
    split_k = Field(int32, 0)
    split_size = Field(int32, 0)
    reduce_m = Field(int32, 0)
    reduce_k = Field(int32, 0)
    reduce_size = Field(int32, 0)
    range_m = Field(int32, 0)
    tail_m = Field(int32, 0)
    tail_split_size = Field(int32, 0)
    tail_reduce_size = Field(int32, 0)


class RmsNormTiling(Struct):
    """`loop_round * main_bs_length + tail_bs_length` rows of `h_length` are normalised."""

    b_length = Field(int32, 0)
    s_length = Field(int32, 0)
    h_length = Field(int32, 0)
    original_h_length = Field(int32, 0)
    reciprocal_of_h_length = Field(float32, 0.0)
    main_bsh_length = Field(int32, 0)
    main_bs_length = Field(int32, 0)
    main_bs_length_align = Field(int32, 0)
    loop_round = Field(int32, 0)
    input_tail_pos = Field(int32, 0)
    tail_bsh_length = Field(int32, 0)
    tail_bs_length = Field(int32, 0)


class MatmulApiStaticTiling(TCubeTiling):
    """A tiling fixed when the kernel is compiled; -1 leaves a field to the one given at run time."""

    mx_type_para = Field(int32, 0)

    def __init__(self, **values: int) -> None:
        super().__init__(**dict.fromkeys(self.struct_fields, -1) | values)
