// The vector unit's intrinsics. They use the mask as it stands, and leave it so.
#pragma once

#include "npusim/intrinsics_operands.h"

#define NPUSIM_VECTOR(function, ...) ::npusim::Vector("ascendc.vector_intrinsics." #function, __VA_ARGS__)
// Strides count blocks: first those between the blocks of a repeat, then those between repeats.
#define NPUSIM_UNARY_SHAPE uint8_t repeat, uint16_t dstBlock, uint16_t srcBlock, uint16_t dstRepeat, uint16_t srcRepeat
#define NPUSIM_UNARY_VALUES repeat, dstBlock, srcBlock, dstRepeat, srcRepeat
#define NPUSIM_BINARY_SHAPE                                                                                        \
    uint8_t repeat, uint8_t dstBlock, uint8_t src0Block, uint8_t src1Block, uint8_t dstRepeat, uint8_t src0Repeat, \
        uint8_t src1Repeat
#define NPUSIM_BINARY_VALUES repeat, dstBlock, src0Block, src1Block, dstRepeat, src0Repeat, src1Repeat
#define NPUSIM_REDUCING_SHAPE uint8_t repeat, uint16_t dstRepeat, uint16_t srcBlock, uint16_t srcRepeat
#define NPUSIM_REDUCING_VALUES repeat, dstRepeat, srcBlock, srcRepeat

inline void set_mask_count() { npusim::Call("masks.set_mask_count"); }
inline void set_mask_norm() { npusim::Call("masks.set_mask_norm"); }
inline void set_vector_mask(uint64_t high, uint64_t low) { npusim::Call("masks.load_mask", low, high, nullptr); }

#define NPUSIM_UNARY(name, lowered)                                                               \
    template <class T>                                                                            \
    void name(T* dst, const npusim::Element<T>* src, NPUSIM_UNARY_SHAPE)                          \
    {                                                                                             \
        NPUSIM_VECTOR(unary, lowered, npusim::InUb(dst), npusim::InUb(src), NPUSIM_UNARY_VALUES); \
    }
NPUSIM_UNARY(vabs, "abs")
NPUSIM_UNARY(vexp, "exp")
NPUSIM_UNARY(vln, "ln")
NPUSIM_UNARY(vnot, "bitwise_not")
NPUSIM_UNARY(vrec, "reciprocal")
NPUSIM_UNARY(vrelu, "relu")
NPUSIM_UNARY(vrsqrt, "rsqrt")
NPUSIM_UNARY(vsqrt, "sqrt")
#undef NPUSIM_UNARY

// The last argument of the narrowing ones picks a half of each block on other chips.
#define NPUSIM_BINARY(name, lowered, ...)                                                          \
    template <class D, class S>                                                                    \
    void name(D* dst, S* src0, const npusim::Element<S>* src1, NPUSIM_BINARY_SHAPE, ##__VA_ARGS__) \
    {                                                                                              \
        NPUSIM_VECTOR(binary, lowered, npusim::InUb(dst), npusim::InUb(src0), npusim::InUb(src1),  \
                      NPUSIM_BINARY_VALUES);                                                       \
    }
NPUSIM_BINARY(vadd, "add")
NPUSIM_BINARY(vaddrelu, "add_relu")
NPUSIM_BINARY(vaddreluconv_f162s8, "add_relu_cast", bool)
NPUSIM_BINARY(vaddreluconv_f322f16, "add_relu_cast", bool)
NPUSIM_BINARY(vaddreluconv_s162s8, "add_relu_cast", bool)
NPUSIM_BINARY(vand, "bitwise_and")
NPUSIM_BINARY(vdiv, "div")
NPUSIM_BINARY(vmadd, "fused_mul_add")
NPUSIM_BINARY(vmaddrelu, "fused_mul_add_relu")
NPUSIM_BINARY(vmax, "max")
NPUSIM_BINARY(vmin, "min")
NPUSIM_BINARY(vmla, "mul_add_dst")
NPUSIM_BINARY(vmul, "mul")
NPUSIM_BINARY(vmulconv_f162s8, "mul_cast")
NPUSIM_BINARY(vmulconv_f162u8, "mul_cast")
NPUSIM_BINARY(vor, "bitwise_or")
NPUSIM_BINARY(vsub, "sub")
NPUSIM_BINARY(vsubrelu, "sub_relu")
NPUSIM_BINARY(vsubreluconv_f162s8, "sub_relu_cast", bool)
NPUSIM_BINARY(vsubreluconv_f322f16, "sub_relu_cast", bool)
NPUSIM_BINARY(vsubreluconv_s162s8, "sub_relu_cast", bool)
#undef NPUSIM_BINARY

#define NPUSIM_WITH_SCALAR(name, lowered, Scalar, rounds, ...)                                                         \
    template <class D, class S>                                                                                        \
    void name(D* dst, S* src, Scalar value, NPUSIM_UNARY_SHAPE, ##__VA_ARGS__)                                         \
    {                                                                                                                  \
        NPUSIM_VECTOR(with_scalar, lowered, npusim::InUb(dst), npusim::InUb(src), value, rounds, NPUSIM_UNARY_VALUES); \
    }
NPUSIM_WITH_SCALAR(vadds, "adds", npusim::Element<S>, false)
NPUSIM_WITH_SCALAR(vaxpy, "axpy", npusim::Element<S>, false)
NPUSIM_WITH_SCALAR(vlrelu, "leaky_relu", npusim::Element<S>, false)
NPUSIM_WITH_SCALAR(vmaxs, "maxs", npusim::Element<S>, false, bool = false, bool = false)
NPUSIM_WITH_SCALAR(vmins, "mins", npusim::Element<S>, false, bool = false, bool = false)
NPUSIM_WITH_SCALAR(vmuls, "muls", npusim::Element<S>, false)
NPUSIM_WITH_SCALAR(vshl, "shift_left", int64_t, false)
NPUSIM_WITH_SCALAR(vshr, "shift_right", int64_t, round, bool round)
#undef NPUSIM_WITH_SCALAR

// Conversions. Those of four bits take void pointers.
namespace npusim {
template <class T>
using Converted = std::conditional_t<kIsOneOf<T, AscendC::int4b_t>, void, T>;
}

#define NPUSIM_CONVERT(name, S, D, mode)                                                                        \
    template <class = void>                                                                                     \
    void name(npusim::Converted<D>* dst, const npusim::Converted<S>* src, NPUSIM_UNARY_SHAPE)                   \
    {                                                                                                           \
        NPUSIM_VECTOR(convert, "CAST_" #mode, npusim::InUb<D>(dst), npusim::InUb<S>(src), NPUSIM_UNARY_VALUES); \
    }
#define NPUSIM_PLAIN(suffix, name, S, D) NPUSIM_CONVERT(vconv_##suffix, S, D, NONE)
#define NPUSIM_ROUNDED(suffix, name, S, D)         \
    NPUSIM_CONVERT(vconv_##suffix##r, S, D, RINT)  \
    NPUSIM_CONVERT(vconv_##suffix##a, S, D, ROUND) \
    NPUSIM_CONVERT(vconv_##suffix##f, S, D, FLOOR) \
    NPUSIM_CONVERT(vconv_##suffix##c, S, D, CEIL)  \
    NPUSIM_CONVERT(vconv_##suffix##z, S, D, TRUNC)
// Each with its name here and in the C API. It has a plain form, five that round in a stated way, or all six.
#define NPUSIM_CONVERSIONS(PLAIN, ROUNDED)                 \
    PLAIN(bf162f32, bfloat162float, bfloat16_t, float)     \
    ROUNDED(bf162s32, bfloat162int32, bfloat16_t, int32_t) \
    PLAIN(f162f32, half2float, half, float)                \
    ROUNDED(f162s16, half2int16, half, int16_t)            \
    ROUNDED(f162s32, half2int32, half, int32_t)            \
    PLAIN(f162s4, half2int4, half, AscendC::int4b_t)       \
    ROUNDED(f162s4, half2int4, half, AscendC::int4b_t)     \
    PLAIN(f162s8, half2int8, half, int8_t)                 \
    ROUNDED(f162s8, half2int8, half, int8_t)               \
    PLAIN(f162u8, half2uint8, half, uint8_t)               \
    ROUNDED(f162u8, half2uint8, half, uint8_t)             \
    ROUNDED(f322bf16, float2bfloat16, float, bfloat16_t)   \
    PLAIN(f322f16, float2half, float, half)                \
    ROUNDED(f322f16, float2half, float, half)              \
    ROUNDED(f322f32, float2float, float, float)            \
    ROUNDED(f322s16, float2int16, float, int16_t)          \
    ROUNDED(f322s32, float2int32, float, int32_t)          \
    ROUNDED(f322s64, float2int64, float, int64_t)          \
    PLAIN(s162f16, int162half, int16_t, half)              \
    ROUNDED(s162f16, int162half, int16_t, half)            \
    PLAIN(s162f32, int162float, int16_t, float)            \
    PLAIN(s322f32, int322float, int32_t, float)            \
    ROUNDED(s322f32, int322float, int32_t, float)          \
    PLAIN(s322s16, int322int16, int32_t, int16_t)          \
    PLAIN(s322s64, int322int64, int32_t, int64_t)          \
    PLAIN(s42f16, int42half, AscendC::int4b_t, half)       \
    ROUNDED(s642f32, int642float, int64_t, float)          \
    PLAIN(s642s32, int642int32, int64_t, int32_t)          \
    PLAIN(s82f16, int82half, int8_t, half)                 \
    PLAIN(u82f16, uint82half, uint8_t, half)
NPUSIM_CONVERSIONS(NPUSIM_PLAIN, NPUSIM_ROUNDED)
NPUSIM_CONVERT(vconv_f322f16o, float, half, ODD)
NPUSIM_CONVERT(vconv_deq, int32_t, half, NONE)
#undef NPUSIM_ROUNDED
#undef NPUSIM_PLAIN
#undef NPUSIM_CONVERT

#define NPUSIM_DEQUANTISE(name, byLane, highHalf)                                                               \
    template <class D>                                                                                          \
    void name(D* dst, const int16_t* src, NPUSIM_UNARY_SHAPE)                                                   \
    {                                                                                                           \
        NPUSIM_VECTOR(dequantise, npusim::InUb(dst), npusim::InUb(src), byLane, highHalf, NPUSIM_UNARY_VALUES); \
    }
NPUSIM_DEQUANTISE(vconv_deqs162b8h, false, true)
NPUSIM_DEQUANTISE(vconv_deqs162b8l, false, false)
NPUSIM_DEQUANTISE(vconv_vdeqs162b8h, true, true)
NPUSIM_DEQUANTISE(vconv_vdeqs162b8l, true, false)
#undef NPUSIM_DEQUANTISE

// A half is the factor of vconv_deq. An integer is a word of scale and offset, or the block that holds 16 of them.
template <class T>
void set_deqscale(T config)
{
    if constexpr (npusim::kIsFloat<T>) {
        npusim::Call("casts.set_deq_factor", config);
    } else {
        npusim::Call("ascendc.vector_intrinsics.set_deq_word", static_cast<uint64_t>(config));
    }
}

// Bits go to the compare-mask register (vcmp), or to memory (vcmpv, and vcmpvs against a scalar).
#define NPUSIM_COMPARE(suffix, mode)                                                                                   \
    template <class T>                                                                                                 \
    void vcmp_##suffix(T* src0, const npusim::Element<T>* src1, NPUSIM_BINARY_SHAPE)                                   \
    {                                                                                                                  \
        NPUSIM_VECTOR(compare_to_register, mode, npusim::InUb(src0), npusim::InUb(src1), NPUSIM_BINARY_VALUES);        \
    }                                                                                                                  \
    template <class T>                                                                                                 \
    void vcmpv_##suffix(uint8_t* dst, T* src0, const npusim::Element<T>* src1, NPUSIM_BINARY_SHAPE)                    \
    {                                                                                                                  \
        NPUSIM_VECTOR(compare, mode, npusim::InUb(dst), npusim::InUb(src0), npusim::InUb(src1), NPUSIM_BINARY_VALUES); \
    }                                                                                                                  \
    template <class T>                                                                                                 \
    void vcmpvs_##suffix(uint8_t* dst, T* src, npusim::Element<T> value, NPUSIM_UNARY_SHAPE)                           \
    {                                                                                                                  \
        NPUSIM_VECTOR(compare, mode, npusim::InUb(dst), npusim::InUb(src), value, NPUSIM_UNARY_VALUES);                \
    }
NPUSIM_COMPARE(eq, "EQ")
NPUSIM_COMPARE(ge, "GE")
NPUSIM_COMPARE(gt, "GT")
NPUSIM_COMPARE(le, "LE")
NPUSIM_COMPARE(lt, "LT")
NPUSIM_COMPARE(ne, "NE")
#undef NPUSIM_COMPARE

template <class T>
void set_cmpmask(T* src)
{
    npusim::Vector("selection.set_cmp_mask", npusim::InUb(src));
}

template <class T>
void get_cmpmask(T* dst)
{
    npusim::Vector("selection.get_cmp_mask", npusim::InUb(dst));
}

// The compare-mask register holds the bits (mode 0), the scalar (1; `src1` has the bits), or the bits' address (2).
template <class T>
void vsel(T* dst, const npusim::Element<T>* src0, const void* src1, NPUSIM_BINARY_SHAPE, uint8_t mode = 0)
{
    if (mode == 1) {
        NPUSIM_VECTOR(select, mode, npusim::InUb(dst), npusim::InUb(src0), npusim::InUb(src1), NPUSIM_BINARY_VALUES);
    } else {
        NPUSIM_VECTOR(select, mode, npusim::InUb(dst), npusim::InUb(src0), npusim::InUb<T>(src1), NPUSIM_BINARY_VALUES);
    }
}

#define NPUSIM_REDUCE(name, function, groups, ...)                                                             \
    template <class T>                                                                                         \
    void name(T* dst, const npusim::Element<T>* src, NPUSIM_REDUCING_SHAPE, ##__VA_ARGS__)                     \
    {                                                                                                          \
        NPUSIM_VECTOR(reduce, function, groups, npusim::InUb(dst), npusim::InUb(src), NPUSIM_REDUCING_VALUES); \
    }
namespace npusim {
constexpr const char* kOrders[] = {"VALUE_INDEX", "INDEX_VALUE", "VALUE", "INDEX"};
}
NPUSIM_REDUCE(vcadd, "ADD", accumulates ? "TOTAL" : "VALUE", bool accumulates)
NPUSIM_REDUCE(vcmax, "MAX", npusim::kOrders[order & 3], Order_t order)
NPUSIM_REDUCE(vcmin, "MIN", npusim::kOrders[order & 3], Order_t order)
NPUSIM_REDUCE(vcgadd, "ADD", "BLOCK")
NPUSIM_REDUCE(vcgmax, "MAX", "BLOCK")
NPUSIM_REDUCE(vcgmin, "MIN", "BLOCK")
NPUSIM_REDUCE(vcpadd, "ADD", "PAIR")
#undef NPUSIM_REDUCE

template <class T>
void vector_dup(T* dst, npusim::Element<T> value, NPUSIM_UNARY_SHAPE)
{
    NPUSIM_VECTOR(duplicate, npusim::InUb(dst), value, NPUSIM_UNARY_VALUES);
}

template <class T>
void vcopy(T* dst, const npusim::Element<T>* src, NPUSIM_UNARY_SHAPE)
{
    NPUSIM_VECTOR(copy, npusim::InUb(dst), npusim::InUb(src), NPUSIM_UNARY_VALUES);
}

template <class T>
void vbrcb(T* dst, const npusim::Element<T>* src, uint16_t dstBlock, uint16_t dstRepeat, uint8_t repeat)
{
    NPUSIM_VECTOR(brcb, npusim::InUb(dst), npusim::InUb(src), repeat, dstBlock, dstRepeat);
}

// `base` is the address that the offsets count from.
template <class T>
void vgather(T* dst, const uint32_t* offsets, uint64_t base, uint16_t dstRepeat, uint8_t repeat)
{
    NPUSIM_VECTOR(gather, npusim::InUb(dst), npusim::InUb((T*)base), npusim::InUb(offsets), repeat, dstRepeat);
}

template <class T>
void vgatherb(T* dst, const uint32_t* offsets, uint64_t base, uint16_t dstRepeat, uint8_t dstBlock, uint8_t repeat)
{
    NPUSIM_VECTOR(gather_blocks, npusim::InUb(dst), npusim::InUb((T*)base), npusim::InUb(offsets), repeat, dstBlock,
                  dstRepeat);
}

// Packs the lanes that a built-in pattern picks, or with pattern 0, the bits at `src1`.
template <class T>
void vreducev2(T* dst, const npusim::Element<T>* src0, const npusim::Element<T>* src1, uint16_t repeat,
               uint8_t src0Block, uint8_t pattern, uint16_t src0Repeat, uint8_t src1Repeat)
{
    const auto issue = [&](auto picks) {
        NPUSIM_VECTOR(pack, npusim::InUb(dst), npusim::InUb(src0), picks, src0Block, repeat, src0Repeat, src1Repeat);
    };
    pattern ? issue(pattern) : issue(npusim::InUb(src1));
}

template <class... A>
void vreduce(A&&...) NPUSIM_UNSUPPORTED("the vendor does not say what its strides mean; use vreducev2 or asc_reduce");

template <class T>
void vbitsort(T* dst, const npusim::Element<T>* scores, const uint32_t* indices, uint8_t repeat)
{
    npusim::Vector("sorting.sort32", npusim::InUb(dst), npusim::InUb(scores), npusim::InUb(indices), repeat);
}

template <class T>
void vmrgsort4(T* dst, T* const* src, uint8_t repeat, uint16_t length0, uint16_t length1, uint16_t length2,
               uint16_t length3, bool suspends, uint8_t validBit)
{
    const npusim::Pointer<T> lists[] = {npusim::InUb(src[0]), npusim::InUb(src[1]),
                                        npusim::InUb(src[validBit & 4 ? 2 : 0]),
                                        npusim::InUb(src[validBit & 8 ? 3 : 0])};
    const uint16_t lengths[] = {length0, length1, length2, length3};
    NPUSIM_VECTOR(merge, npusim::InUb(dst), lists, lengths, suspends, validBit, repeat);
}

template <class T>
void vmrgsort4(T* dst, T* const* src, uint64_t lengths, uint64_t config)
{
    vmrgsort4(dst, src, config & 0xFF, lengths & 0xFFFF, lengths >> 16 & 0xFFFF, lengths >> 32 & 0xFFFF, lengths >> 48,
              config >> 12 & 1, config >> 8 & 15);
}

template <class T>
void vtranspose(T* dst, const npusim::Element<T>* src)
{
    npusim::Vector("transposes.transpose", npusim::InUb(dst), npusim::InUb(src));
}

namespace npusim {

// VA0 to VA7, of 8 addresses each. A transposition takes two in a row for each side.
inline uint64_t block_addresses[8 * 8];

template <class T>
void TransposeBlocks(ub_addr8_t dst, ub_addr8_t src, uint8_t repeat, uint16_t dstRepeat, uint16_t srcRepeat,
                     bool dstHigh = false, bool srcHigh = false)
{
    Pointer<T> targets[16], sources[16];
    for (int i = 0; i < 16; ++i) {
        targets[i] = InUb((T*)block_addresses[(8 * dst + i) % 64]);
        sources[i] = InUb((T*)block_addresses[(8 * src + i) % 64]);
    }
    NPUSIM_VECTOR(transpose_blocks, targets, sources, dstHigh, srcHigh, repeat, dstRepeat, srcRepeat);
}

} // namespace npusim

inline void set_va_reg_sb(ub_addr8_t which, const uint64_t* addresses)
{
    __builtin_memcpy(npusim::block_addresses + 8 * (which & 7), addresses, 8 * sizeof(uint64_t));
}

template <class T = uint8_t>
void scatter_vnchwconv_b8(ub_addr8_t dst, ub_addr8_t src, uint8_t repeat, uint16_t dstRepeat, uint16_t srcRepeat,
                          bool dstHigh, bool srcHigh)
{
    npusim::TransposeBlocks<T>(dst, src, repeat, dstRepeat, srcRepeat, dstHigh, srcHigh);
}

template <class T = uint16_t>
void scatter_vnchwconv_b16(ub_addr8_t dst, ub_addr8_t src, uint8_t repeat, uint16_t dstRepeat, uint16_t srcRepeat)
{
    npusim::TransposeBlocks<T>(dst, src, repeat, dstRepeat, srcRepeat);
}

template <class T = uint32_t>
void scatter_vnchwconv_b32(ub_addr8_t dst, ub_addr8_t src, uint8_t repeat, uint16_t dstRepeat, uint16_t srcRepeat)
{
    npusim::TransposeBlocks<T>(dst, src, repeat, dstRepeat, srcRepeat);
}

// What the last instruction of its kind left in a register.
inline int64_t get_acc_val() { return npusim::Call("ascendc.vector.accumulated").As<int64_t>(); }
inline int64_t get_max_min_cnt() { return npusim::Call("ascendc.vector.last_extreme").As<int64_t>(); }
inline int64_t get_rsvd_cnt() { return npusim::Call("ascendc.vector_intrinsics.lanes_kept").As<int64_t>(); }
inline int64_t get_vms4_sr() { return npusim::Call("ascendc.vector_intrinsics.entries_merged").As<int64_t>(); }

#undef NPUSIM_VECTOR
