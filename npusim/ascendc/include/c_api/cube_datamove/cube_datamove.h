// The C API's copies among GM and the cube unit's memories.
#pragma once

#include "c_api/utils_intf.h"

// With six arguments, pointers of these types load fractals, and any others copy rows of blocks.
template <class T,
          std::enable_if_t<npusim::kIsOneOf<T, int8_t, uint8_t, half, bfloat16_t, int32_t, uint32_t, float>, int> = 0>
void asc_copy_gm2l1(T* dst, T* src, NPUSIM_FRACTALS_SHAPE)
{
    load_gm_to_cbuf(dst, src, NPUSIM_FRACTALS_VALUES, 0, inc);
}

template <class = void>
void asc_copy_gm2l1(void* dst, void* src, NPUSIM_ROWS_SHAPE)
{
    copy_gm_to_cbuf(dst, src, 0, NPUSIM_ROWS_VALUES, PAD_NONE);
}

template <class D, class S>
void asc_copy_gm2l1(D* dst, S* src, uint32_t size)
{
    copy_gm_to_cbuf(dst, src, 0, 1, npusim::BlocksOf(size, false), 0, 0, PAD_NONE);
}
NPUSIM_THEN_SYNC(asc_copy_gm2l1, 3)
NPUSIM_THEN_SYNC(asc_copy_gm2l1, 6)

#define NPUSIM_PADDING(mode)                                                                               \
    NPUSIM_REFUSED(asc_copy_gm2l1_pad##mode, "the vendor does not give the units of its lengths and gaps") \
    NPUSIM_REFUSED(asc_copy_gm2l1_pad##mode##_sync, "the vendor does not give the units of its lengths and gaps")
NPUSIM_PADDING(1)
NPUSIM_PADDING(2)
NPUSIM_PADDING(3)
NPUSIM_PADDING(4)
NPUSIM_PADDING(5)
NPUSIM_PADDING(6)
NPUSIM_PADDING(7)
NPUSIM_PADDING(8)
#undef NPUSIM_PADDING

template <class T>
void asc_copy_gm2l1_nd2nz(T* dst, const T* src, NPUSIM_ND2NZ_SHAPE)
{
    if constexpr (sizeof(T) == 1) {
        copy_gm_to_cbuf_multi_nd2nz_b8(dst, src, 0, NPUSIM_ND2NZ_VALUES);
    } else if constexpr (sizeof(T) == 2) {
        copy_gm_to_cbuf_multi_nd2nz_b16(dst, src, 0, NPUSIM_ND2NZ_VALUES);
    } else {
        copy_gm_to_cbuf_multi_nd2nz_b32s(dst, src, 0, NPUSIM_ND2NZ_VALUES);
    }
}
NPUSIM_THEN_SYNC(asc_copy_gm2l1_nd2nz, 10)

template <class D, class S>
void asc_copy_l12gm(D* dst, S* src, NPUSIM_ROWS_SHAPE)
{
    copy_cbuf_to_gm(dst, src, 0, NPUSIM_ROWS_VALUES);
}
NPUSIM_THEN_SYNC(asc_copy_l12gm, 6)

// A pointer to int4b_t names its own type, so these need no _s4 intrinsics.
#define NPUSIM_LOADS(side)                                                     \
    template <class T>                                                         \
    void asc_copy_gm2l0##side(T* dst, const T* src, NPUSIM_FRACTALS_SHAPE)     \
    {                                                                          \
        load_gm_to_c##side(dst, src, NPUSIM_FRACTALS_VALUES, 0, inc);          \
    }                                                                          \
    template <class T>                                                         \
    void asc_copy_l12l0##side(T* dst, const T* src, NPUSIM_FRACTALS_SHAPE)     \
    {                                                                          \
        load_cbuf_to_c##side(dst, src, NPUSIM_FRACTALS_VALUES, 0, false, inc); \
    }                                                                          \
    template <class T>                                                         \
    void asc_copy_l12l0##side(T* dst, const T* src, NPUSIM_WINDOW_SHAPE)       \
    {                                                                          \
        img2colv2_cbuf_to_c##side(dst, src, NPUSIM_WINDOW_VALUES);             \
    }                                                                          \
    NPUSIM_THEN_SYNC(asc_copy_gm2l0##side, 6)                                  \
    NPUSIM_THEN_SYNC(asc_copy_l12l0##side, 6)                                  \
    NPUSIM_THEN_SYNC(asc_copy_l12l0##side, 17)                                 \
    NPUSIM_WITH_SYNC(asc_copy_l12l0##side##_trans, load_cbuf_to_c##side##_transpose, 8)
NPUSIM_LOADS(a)
NPUSIM_LOADS(b)
#undef NPUSIM_LOADS

template <class = void>
void asc_copy_l12l0b_sparse(int8_t* dst, const int8_t* src, const int8_t* index, uint16_t start_index, uint8_t repeat)
{
    load_cbuf_to_cb_sp(dst, (int8_t*)(((uint64_t)src & 0xFFFFFFFF) | (uint64_t)index << 32), start_index, repeat);
}
NPUSIM_THEN_SYNC(asc_copy_l12l0b_sparse, 5)

inline void asc_set_l13d_fmatrix(const asc_l13d_fmatrix_config& config) { set_fmatrix(config.config); }
inline void asc_set_l13d_fmatrix_b(const asc_l13d_fmatrix_config& config) { set_fmatrix_b(config.config); }
inline void asc_set_l13d_rpt(const asc_load3d_v2_config& config) { set_l3d_rpt(config.config); }
inline void asc_set_l13d_size(uint64_t value) { set_l1_3d_size(value); }
// The 64-bit form is for one-byte types: it repeats its low byte.
inline void asc_set_l13d_padding(uint64_t config) { set_padding(config << 8 | (config & 255)); }
inline void asc_set_l13d_padding(half config) { set_padding(npusim::BitsOf(config)); }
inline void asc_set_l13d_padding(int16_t config) { set_padding(npusim::BitsOf(config)); }
inline void asc_set_l13d_padding(uint16_t config) { set_padding(config); }

#define NPUSIM_FILL(name, intrinsic, V)                             \
    template <class D>                                              \
    void name(D* dst, V value, const asc_fill_value_config& config) \
    {                                                               \
        intrinsic(dst, config.config, value);                       \
    }
#define NPUSIM_FILLS(name, intrinsic)               \
    NPUSIM_FILL(name, intrinsic, half)              \
    NPUSIM_FILL(name, intrinsic, uint32_t)          \
    NPUSIM_FILL(name, intrinsic##_bf16, bfloat16_t) \
    NPUSIM_THEN_SYNC(name, 3)
NPUSIM_FILLS(asc_fill_l0a, create_ca_matrix)
NPUSIM_FILLS(asc_fill_l0b, create_cb_matrix)
NPUSIM_FILLS(asc_fill_l1, create_cbuf_matrix)
#undef NPUSIM_FILLS
#undef NPUSIM_FILL

// The forms with a `size` pass its blocks of 32 B as the length, although the instructions count 64 B and 128 B.
template <class S>
void asc_copy_l12bt(uint64_t dst, S* src, uint16_t conv_control, NPUSIM_ROWS_SHAPE)
{
    copy_cbuf_to_bt(dst, src, conv_control, NPUSIM_ROWS_VALUES);
}

template <class S>
void asc_copy_l12bt(uint64_t dst, S* src, uint32_t size)
{
    copy_cbuf_to_bt(dst, src, 0, 1, npusim::BlocksOf(size, false), 0, 0);
}
NPUSIM_THEN_SYNC(asc_copy_l12bt, 3)

template <class = void>
void asc_copy_l12fb(void* dst, const void* src, NPUSIM_ROWS_SHAPE)
{
    copy_cbuf_to_fbuf(dst, src, NPUSIM_ROWS_VALUES);
}

template <class = void>
void asc_copy_l12fb(void* dst, const void* src, uint32_t size)
{
    copy_cbuf_to_fbuf(dst, src, 1, npusim::BlocksOf(size, false), 0, 0);
}
NPUSIM_THEN_SYNC(asc_copy_l12fb, 3)

#define NPUSIM_COPY_PRODUCT(name, intrinsic)           \
    template <class D, class S>                        \
    void name(D* dst, S* src, NPUSIM_PRODUCT_SHAPE)    \
    {                                                  \
        intrinsic(dst, src, 0, NPUSIM_PRODUCT_VALUES); \
    }                                                  \
    NPUSIM_THEN_SYNC(name, 11)
NPUSIM_COPY_PRODUCT(asc_copy_l0c2gm, copy_matrix_cc_to_gm)
NPUSIM_COPY_PRODUCT(asc_copy_l0c2l1, copy_matrix_cc_to_cbuf)
#undef NPUSIM_COPY_PRODUCT

inline void asc_set_l0c_copy_params(uint16_t nd_num, uint16_t src_nd_stride, uint16_t dst_nd_stride)
{
    set_nd_para(nd_num | uint64_t{src_nd_stride} << 16 | uint64_t{dst_nd_stride} << 32);
}
inline void asc_set_l0c_copy_prequant(uint64_t config) { set_quant_pre(config); }

NPUSIM_REFUSED(asc_copy_l12l0c, "the vendor does not give its layout in L0C; use a bias")
NPUSIM_REFUSED(asc_copy_l12l0c_sync, "the vendor does not give its layout in L0C; use a bias")
NPUSIM_REFUSED(asc_load_image_to_cbuf, "the image preprocessor is not simulated")
NPUSIM_REFUSED(asc_load_image_to_cbuf_sync, "the image preprocessor is not simulated")
NPUSIM_REFUSED(asc_set_l0c2gm_lrelu_alpha, "the vendor gives only the plain ReLU for a copy from L0C on the 910B")
NPUSIM_LATER_CHIPS(asc_copy_gm2l1_align)
NPUSIM_LATER_CHIPS(asc_copy_gm2l1_dn2nz)
NPUSIM_LATER_CHIPS(asc_copy_l0c2ub)
NPUSIM_LATER_CHIPS(asc_copy_l12l0a_mx)
NPUSIM_LATER_CHIPS(asc_copy_l12l0b_mx)
NPUSIM_LATER_CHIPS(asc_copy_l12ub)
NPUSIM_LATER_CHIPS(asc_set_gm2l1_loop1_stride)
NPUSIM_LATER_CHIPS(asc_set_gm2l1_loop2_stride)
NPUSIM_LATER_CHIPS(asc_set_gm2l1_loop_size)
NPUSIM_LATER_CHIPS(asc_set_gm2l1_pad)
