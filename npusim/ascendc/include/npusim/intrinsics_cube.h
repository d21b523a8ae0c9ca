// The intrinsics that fill the cube unit's memories, multiply, and move the product out.
#pragma once

#include "npusim/intrinsics_operands.h"

#define NPUSIM_CUBE(function, ...) ::npusim::Cube("ascendc.cube_intrinsics." #function, __VA_ARGS__)
#define NPUSIM_SETTER(name, function) \
    inline void name(uint64_t config) { npusim::Call("ascendc.cube_intrinsics." #function, config); }

// All count fractals.
#define NPUSIM_FRACTALS_SHAPE uint16_t start, uint8_t repeat, uint16_t srcStride, uint16_t dstGap
#define NPUSIM_FRACTALS_VALUES start, repeat, srcStride, dstGap
// The fields are those of LoadData3DParamsV2.
#define NPUSIM_WINDOW_SHAPE                                                                                      \
    uint16_t k, uint16_t m, uint16_t kStart, uint16_t mStart, uint8_t strideW, uint8_t strideH, uint8_t filterW, \
        uint8_t filterH, uint8_t dilationW, uint8_t dilationH, bool wider, bool taller, bool transpose,          \
        bool secondMap, uint16_t channels
#define NPUSIM_WINDOW_VALUES                                                                                  \
    k, m, kStart, mStart, strideW, strideH, filterW, filterH, dilationW, dilationH, wider, taller, transpose, \
        secondMap, channels

// Those whose names end in _s4 take void pointers, so each macro is told the element type.
#define NPUSIM_FROM_L1(name, memory, T)                                                                         \
    template <class D, class S>                                                                                 \
    void name(D* dst, S* src, NPUSIM_FRACTALS_SHAPE, uint8_t, bool transpose, addr_cal_mode_t mode)             \
    {                                                                                                           \
        NPUSIM_CUBE(load, npusim::InCube<T>(memory, dst), npusim::InCube<T>("L1", src), NPUSIM_FRACTALS_VALUES, \
                    transpose, int(mode));                                                                      \
    }                                                                                                           \
    template <class D, class S>                                                                                 \
    void name(D* dst, S* src, uint16_t start, uint8_t repeat, uint16_t srcStride, uint8_t sid, bool transpose)  \
    {                                                                                                           \
        name(dst, src, start, repeat, srcStride, 0, sid, transpose, inc);                                       \
    }
#define NPUSIM_FROM_GM(name, memory, T)                                                                        \
    template <class D, class S>                                                                                \
    void name(D* dst, S* src, NPUSIM_FRACTALS_SHAPE, uint8_t, addr_cal_mode_t mode)                            \
    {                                                                                                          \
        NPUSIM_CUBE(load, npusim::InCube<T>(memory, dst), npusim::InGm<T>(src), NPUSIM_FRACTALS_VALUES, false, \
                    int(mode));                                                                                \
    }                                                                                                          \
    template <class D, class S>                                                                                \
    void name(D* dst, S* src, uint16_t start, uint8_t repeat, uint16_t srcStride, uint8_t sid)                 \
    {                                                                                                          \
        name(dst, src, start, repeat, srcStride, 0, sid, inc);                                                 \
    }
#define NPUSIM_TRANSPOSING(name, memory, T)                                                        \
    template <class D, class S, class Mode>                                                        \
    void name(D* dst, S* src, NPUSIM_FRACTALS_SHAPE, Mode backwards, uint16_t fractalGap)          \
    {                                                                                              \
        NPUSIM_CUBE(load_transposed, npusim::InCube<T>(memory, dst), npusim::InCube<T>("L1", src), \
                    NPUSIM_FRACTALS_VALUES, fractalGap, int(backwards));                           \
    }
#define NPUSIM_UNROLLING(name, memory, T)                                                                             \
    template <class D, class S>                                                                                       \
    void name(D* dst, S* src, NPUSIM_WINDOW_SHAPE)                                                                    \
    {                                                                                                                 \
        NPUSIM_CUBE(load_window, npusim::InCube<T>(memory, dst), npusim::InCube<T>("L1", src), NPUSIM_WINDOW_VALUES); \
    }
NPUSIM_FROM_L1(load_cbuf_to_ca, "L0A", void)
NPUSIM_FROM_L1(load_cbuf_to_cb, "L0B", void)
NPUSIM_FROM_L1(load_cbuf_to_ca_s4, "L0A", AscendC::int4b_t)
NPUSIM_FROM_L1(load_cbuf_to_cb_s4, "L0B", AscendC::int4b_t)
NPUSIM_FROM_GM(load_gm_to_ca, "L0A", void)
NPUSIM_FROM_GM(load_gm_to_cb, "L0B", void)
NPUSIM_FROM_GM(load_gm_to_cbuf, "L1", void)
NPUSIM_FROM_GM(load_gm_to_ca_s4, "L0A", AscendC::int4b_t)
NPUSIM_FROM_GM(load_gm_to_cb_s4, "L0B", AscendC::int4b_t)
NPUSIM_TRANSPOSING(load_cbuf_to_ca_transpose, "L0A", void)
NPUSIM_TRANSPOSING(load_cbuf_to_cb_transpose, "L0B", void)
NPUSIM_TRANSPOSING(load_cbuf_to_cb_transpose_s4, "L0B", AscendC::int4b_t)
NPUSIM_UNROLLING(img2colv2_cbuf_to_ca, "L0A", void)
NPUSIM_UNROLLING(img2colv2_cbuf_to_cb, "L0B", void)
NPUSIM_UNROLLING(img2colv2_cbuf_to_ca_s4, "L0A", AscendC::int4b_t)
#undef NPUSIM_UNROLLING
#undef NPUSIM_TRANSPOSING
#undef NPUSIM_FROM_GM
#undef NPUSIM_FROM_L1

// `src` holds two offsets in L1: that of the weights, and in its high half that of their indices.
template <class = void>
void load_cbuf_to_cb_sp(int8_t* dst, const int8_t* src, uint16_t start, uint8_t repeat)
{
    const auto both = (uint64_t)src;
    NPUSIM_CUBE(load_sparse, npusim::InCube("L0B", dst), npusim::InCube("L1", (int8_t*)(both & 0xFFFFFFFF)),
                npusim::InCube("L1", (uint8_t*)(both >> 32)), start, repeat);
}

NPUSIM_SETTER(set_fmatrix, set_feature_map)
NPUSIM_SETTER(set_fmatrix_b, set_second_feature_map)
NPUSIM_SETTER(set_l3d_rpt, set_load_repeat)
NPUSIM_SETTER(set_padding, set_map_padding)
inline void set_l1_3d_size(uint64_t boundary) { npusim::Call("windows.set_boundary", boundary); }

// The bits of a 16-bit float or of a 32-bit word fill the memory, whatever the type of `dst`.
#define NPUSIM_FILL(name, memory, V)                                      \
    template <class D>                                                    \
    void name(D* dst, int64_t config, V value)                            \
    {                                                                     \
        NPUSIM_CUBE(fill, npusim::InCube<V>(memory, dst), config, value); \
    }
#define NPUSIM_FILLS(name, memory)               \
    NPUSIM_FILL(name, memory, half)              \
    NPUSIM_FILL(name, memory, uint32_t)          \
    NPUSIM_FILL(name##_bf16, memory, bfloat16_t) \
    NPUSIM_FILL(name##_h, memory, half)          \
    NPUSIM_FILL(name##_ui, memory, uint32_t)
NPUSIM_FILLS(create_ca_matrix, "L0A")
NPUSIM_FILLS(create_cb_matrix, "L0B")
NPUSIM_FILLS(create_cbuf_matrix, "L1")
#undef NPUSIM_FILLS
#undef NPUSIM_FILL

#define NPUSIM_MAD_SIZES uint16_t m, uint16_t k, uint16_t n
#define NPUSIM_OPERANDS(T) npusim::InCube("L0C", c), npusim::InCube<T>("L0A", a), npusim::InCube<T>("L0B", b)
#define NPUSIM_MAD(name, T)                                                                                      \
    template <class C, class A, class B>                                                                         \
    void name(C* c, A* a, B* b, NPUSIM_MAD_SIZES, uint8_t unitFlag, bool kAligned, bool fromBias, bool fromZero) \
    {                                                                                                            \
        NPUSIM_CUBE(multiply, NPUSIM_OPERANDS(T), m, k, n, unitFlag, kAligned, fromBias, fromZero);              \
    }                                                                                                            \
    template <class C, class A, class B>                                                                         \
    void name(C* c, A* a, B* b, uint64_t bias, NPUSIM_MAD_SIZES, uint8_t unitFlag, bool kAligned, bool fromBias, \
              bool fromZero)                                                                                     \
    {                                                                                                            \
        if (fromBias && !fromZero) {                                                                             \
            NPUSIM_CUBE(multiply, NPUSIM_OPERANDS(T), m, k, n, unitFlag, kAligned, true, false,                  \
                        npusim::InCube("BT", (C*)bias));                                                         \
        } else {                                                                                                 \
            name(c, a, b, m, k, n, unitFlag, kAligned, fromBias, fromZero);                                      \
        }                                                                                                        \
    }                                                                                                            \
    template <class C, class A, class B>                                                                         \
    void name(C* c, A* a, B* b, NPUSIM_MAD_SIZES, uint8_t featureOffset, uint8_t maskOffset, uint8_t unitFlag,   \
              bool kAligned, bool hasWeightOffset, bool fromBias, bool fromZero)                                 \
    {                                                                                                            \
        if (featureOffset || maskOffset || hasWeightOffset) {                                                    \
            npusim::Call("ascendc.cube_intrinsics.refuse", "mad-offsets");                                       \
        }                                                                                                        \
        name(c, a, b, m, k, n, unitFlag, kAligned, fromBias, fromZero);                                          \
    }
NPUSIM_MAD(mad, void)
NPUSIM_MAD(mad_s4, AscendC::int4b_t)
#undef NPUSIM_MAD

template <class = void>
void mad_sp(int32_t* c, const int8_t* a, const int8_t* b, NPUSIM_MAD_SIZES, uint8_t unitFlag, bool fromBias,
            bool fromZero)
{
    NPUSIM_CUBE(multiply_sparse, NPUSIM_OPERANDS(void), m, k, n, unitFlag, fromBias, fromZero);
}
#undef NPUSIM_OPERANDS

// The fields are those of DataCopyCO12DstParams.
#define NPUSIM_PRODUCT_SHAPE                                                                                        \
    uint16_t n, uint16_t m, uint32_t dstStride, uint16_t srcStride, uint8_t unitFlag, uint64_t quant, uint8_t relu, \
        bool splitsChannels, bool toRows
#define NPUSIM_PRODUCT_VALUES n, m, dstStride, srcStride, unitFlag, QuantMode_t(quant), relu, splitsChannels, toRows

template <class D, class S>
void copy_matrix_cc_to_gm(D* dst, S* src, uint8_t, NPUSIM_PRODUCT_SHAPE)
{
    NPUSIM_CUBE(copy_product, npusim::InGm(dst), npusim::InCube("L0C", src), NPUSIM_PRODUCT_VALUES);
}

template <class D, class S>
void copy_matrix_cc_to_cbuf(D* dst, S* src, uint8_t, NPUSIM_PRODUCT_SHAPE)
{
    NPUSIM_CUBE(copy_product, npusim::InCube("L1", dst), npusim::InCube("L0C", src), NPUSIM_PRODUCT_VALUES);
}

template <class... A>
void copy_matrix_cc_to_cbuf_b4(A&&...) NPUSIM_UNSUPPORTED("the vendor gives no quantisation to four bits for the 910B");
template <class... A>
void set_lrelu_alpha(A&&...) NPUSIM_UNSUPPORTED("the vendor gives only the plain ReLU for a copy from L0C on the 910B");

NPUSIM_SETTER(set_nd_para, set_matrices)

namespace npusim {
inline uint64_t fixpipe_config = 0;
}
inline int64_t get_fpc() { return npusim::fixpipe_config; }
inline void set_fpc(uint64_t word)
{
    npusim::Call("ascendc.cube_intrinsics.set_fixpipe_config", npusim::fixpipe_config = word);
}
inline void set_quant_pre(uint64_t word) { npusim::Call("fixpipe.set_pre_quant_flag", word); }

#undef NPUSIM_SETTER
#undef NPUSIM_CUBE
