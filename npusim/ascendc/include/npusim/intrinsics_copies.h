// The intrinsics that copy rows between memories. Their `sid` is a stream of the memory unit, and changes no byte.
#pragma once

#include "npusim/intrinsics_operands.h"

// A length and the gaps between rows count blocks.
#define NPUSIM_ROWS_SHAPE uint16_t rows, uint16_t blocks, uint16_t srcGap, uint16_t dstGap
#define NPUSIM_ROWS_VALUES rows, blocks, srcGap, dstGap
// The length, and the gap in GM, count bytes. Paddings count elements.
#define NPUSIM_PADDED_SHAPE \
    uint16_t rows, uint32_t length, uint8_t left, uint8_t right, uint32_t srcGap, uint32_t dstGap
#define NPUSIM_PADDED_VALUES rows, length, left, right, srcGap, dstGap

#define NPUSIM_COPY(name, Dst, Src)                                                                                   \
    template <class D, class S, class T = npusim::Moved<D, S>>                                                        \
    void name(D* dst, S* src, uint8_t, NPUSIM_ROWS_SHAPE)                                                             \
    {                                                                                                                 \
        npusim::Vector("ascendc.copy_intrinsics.copy", npusim::Dst<T>(dst), npusim::Src<T>(src), NPUSIM_ROWS_VALUES); \
    }
NPUSIM_COPY(copy_gm_to_ubuf, InUb, InGm)
NPUSIM_COPY(copy_ubuf_to_gm, InGm, InUb)
NPUSIM_COPY(copy_ubuf_to_ubuf, InUb, InUb)
#undef NPUSIM_COPY

#define NPUSIM_COPY(name, Word, Dst, Src)                                                               \
    template <class D, class S, class T = npusim::MovedAs<D, S, Word>>                                  \
    void name(D* dst, S* src, uint8_t, NPUSIM_PADDED_SHAPE)                                             \
    {                                                                                                   \
        npusim::Vector("ascendc.copy_intrinsics.copy_padded", npusim::Dst<T>(dst), npusim::Src<T>(src), \
                       NPUSIM_PADDED_VALUES);                                                           \
    }
NPUSIM_COPY(copy_gm_to_ubuf_align_b8, uint8_t, InUb, InGm)
NPUSIM_COPY(copy_gm_to_ubuf_align_b16, uint16_t, InUb, InGm)
NPUSIM_COPY(copy_gm_to_ubuf_align_b32, uint32_t, InUb, InGm)
NPUSIM_COPY(copy_ubuf_to_gm_align_b8, uint8_t, InGm, InUb)
NPUSIM_COPY(copy_ubuf_to_gm_align_b16, uint16_t, InGm, InUb)
NPUSIM_COPY(copy_ubuf_to_gm_align_b32, uint32_t, InGm, InUb)
#undef NPUSIM_COPY

inline void set_mov_pad_val(uint64_t bits) { npusim::Call("ascendc.copy_intrinsics.set_padding", bits); }

template <class D, class S, class T = npusim::Moved<D, S>>
void copy_gm_to_cbuf(D* dst, S* src, uint8_t, NPUSIM_ROWS_SHAPE, pad_t padding)
{
    npusim::Cube("ascendc.copy_intrinsics.copy", npusim::InCube<T>("L1", dst), npusim::InGm<T>(src), NPUSIM_ROWS_VALUES,
                 npusim::Keyword{"padding", padding});
}

template <class D, class S, class T = npusim::Moved<D, S>>
void copy_cbuf_to_gm(D* dst, S* src, uint8_t, NPUSIM_ROWS_SHAPE)
{
    npusim::Cube("ascendc.copy_intrinsics.copy", npusim::InGm<T>(dst), npusim::InCube<T>("L1", src),
                 NPUSIM_ROWS_VALUES);
}

// Its length and the destination's gap count 64 B. With `widens`, halves become floats.
template <class S>
void copy_cbuf_to_bt(uint64_t dst, S* src, uint16_t widens, NPUSIM_ROWS_SHAPE)
{
    using T = std::conditional_t<npusim::kIsOneOf<S, int32_t>, int32_t, float>;
    const char* name = "ascendc.copy_intrinsics.copy";
    if (widens) {
        npusim::Cube(name, npusim::InCube("BT", (float*)dst), npusim::InCube<half>("L1", src), NPUSIM_ROWS_VALUES);
    } else {
        npusim::Cube(name, npusim::InCube("BT", (T*)dst), npusim::InCube<T>("L1", src), NPUSIM_ROWS_VALUES);
    }
}

// Its length and the destination's gap count 128 B.
template <class T = uint64_t>
void copy_cbuf_to_fbuf(void* dst, const void* src, NPUSIM_ROWS_SHAPE)
{
    npusim::Cube("ascendc.copy_intrinsics.copy", npusim::InCube<T>("FB", dst), npusim::InCube<T>("L1", src),
                 NPUSIM_ROWS_VALUES);
}

// The fields are those of Nd2NzParams.
#define NPUSIM_ND2NZ_SHAPE                                                                                         \
    uint16_t matrices, uint16_t rows, uint16_t columns, uint16_t srcMatrix, uint16_t srcPitch, uint16_t dstColumn, \
        uint16_t dstRow, uint16_t dstMatrix
#define NPUSIM_ND2NZ_VALUES matrices, rows, columns, srcMatrix, srcPitch, dstColumn, dstRow, dstMatrix
#define NPUSIM_ND2NZ(name, Word)                                                                          \
    template <class D, class S, class T = npusim::MovedAs<D, S, Word>>                                    \
    void name(D* dst, S* src, uint8_t, NPUSIM_ND2NZ_SHAPE)                                                \
    {                                                                                                     \
        npusim::Cube("ascendc.copy_intrinsics.nd2nz", npusim::InCube<T>("L1", dst), npusim::InGm<T>(src), \
                     NPUSIM_ND2NZ_VALUES);                                                                \
    }
NPUSIM_ND2NZ(copy_gm_to_cbuf_multi_nd2nz_b8, uint8_t)
NPUSIM_ND2NZ(copy_gm_to_cbuf_multi_nd2nz_b16, uint16_t)
NPUSIM_ND2NZ(copy_gm_to_cbuf_multi_nd2nz_b32s, uint32_t)
#undef NPUSIM_ND2NZ

template <class... A>
void copy_matrix_cbuf_to_cc(A&&...) NPUSIM_UNSUPPORTED("the vendor does not give its layout in L0C; use a bias");
template <class... A>
void load_image_to_cbuf(A&&...) NPUSIM_UNSUPPORTED("the image preprocessor is not simulated");

// The atomic mode of stores to GM: its operation, and its type.
inline void set_atomic_none() { npusim::Call("atomics.set_atomic_none"); }
inline void set_atomic_add() { npusim::Call("ascendc.copy_intrinsics.set_atomic", "ADD"); }
inline void set_atomic_max() { npusim::Call("ascendc.copy_intrinsics.set_atomic", "MAX"); }
inline void set_atomic_min() { npusim::Call("ascendc.copy_intrinsics.set_atomic", "MIN"); }
#define NPUSIM_ATOMIC_TYPE(suffix, T) \
    inline void set_atomic_##suffix() { npusim::Call("atomics.set_atomic_type", npusim::Type<T>{}); }
NPUSIM_ATOMIC_TYPE(bf16, bfloat16_t)
NPUSIM_ATOMIC_TYPE(f16, half)
NPUSIM_ATOMIC_TYPE(f32, float)
NPUSIM_ATOMIC_TYPE(s16, int16_t)
NPUSIM_ATOMIC_TYPE(s32, int32_t)
NPUSIM_ATOMIC_TYPE(s8, int8_t)
#undef NPUSIM_ATOMIC_TYPE
