// The C API's vector instructions. A count form passes through counter mode, and leaves its count in the mask.
#pragma once

#include "c_api/utils_intf.h"

namespace npusim {

// Counter mode, for as long as it lives.
struct Counting {
    explicit Counting(uint32_t count)
    {
        set_mask_count();
        Call("masks.load_mask", count, 0, true);
    }
    ~Counting() { set_mask_norm(); }
};

// The repeat stride of dense elements of type T, in an instruction whose other operands have the type U.
template <class T, class U>
constexpr uint8_t kDense = kBits<T> < kBits<U> ? 8 * kBits<T> / kBits<U> : 8;

} // namespace npusim

inline void asc_set_mask_count() { set_mask_count(); }
inline void asc_set_mask_norm() { set_mask_norm(); }
inline void asc_set_vector_mask(uint64_t mask1, uint64_t mask0) { set_vector_mask(mask1, mask0); }

#define NPUSIM_UNARY(name, intrinsic, Head, D, S, dstPitch, srcPitch) \
    template <Head>                                                   \
    void name(D* dst, const S* src, NPUSIM_UNARY_SHAPE)               \
    {                                                                 \
        intrinsic(dst, src, NPUSIM_UNARY_VALUES);                     \
    }                                                                 \
    template <Head>                                                   \
    void name(D* dst, const S* src, uint32_t count)                   \
    {                                                                 \
        npusim::Counting counting(count);                             \
        intrinsic(dst, src, 1, 1, 1, dstPitch, srcPitch);             \
    }                                                                 \
    NPUSIM_THEN_SYNC(name, 3)
#define NPUSIM_SAME_TYPES(name, intrinsic) NPUSIM_UNARY(name, intrinsic, class T, T, T, 8, 8)
NPUSIM_SAME_TYPES(asc_abs, vabs)
NPUSIM_SAME_TYPES(asc_copy, vcopy)
NPUSIM_SAME_TYPES(asc_exp, vexp)
NPUSIM_SAME_TYPES(asc_log, vln)
NPUSIM_SAME_TYPES(asc_not, vnot)
NPUSIM_SAME_TYPES(asc_rcp, vrec)
NPUSIM_SAME_TYPES(asc_relu, vrelu)
NPUSIM_SAME_TYPES(asc_rsqrt, vrsqrt)
NPUSIM_SAME_TYPES(asc_sqrt, vsqrt)
#undef NPUSIM_SAME_TYPES

#define NPUSIM_CONVERT(name, intrinsic, S, D) \
    NPUSIM_UNARY(name, intrinsic, class = void, D, S, (npusim::kDense<D, S>), (npusim::kDense<S, D>))
#define NPUSIM_PLAIN(suffix, name, S, D) NPUSIM_CONVERT(asc_##name, vconv_##suffix, S, D)
#define NPUSIM_ROUNDED(suffix, name, S, D)                    \
    NPUSIM_CONVERT(asc_##name##_rn, vconv_##suffix##r, S, D)  \
    NPUSIM_CONVERT(asc_##name##_rna, vconv_##suffix##a, S, D) \
    NPUSIM_CONVERT(asc_##name##_rd, vconv_##suffix##f, S, D)  \
    NPUSIM_CONVERT(asc_##name##_ru, vconv_##suffix##c, S, D)  \
    NPUSIM_CONVERT(asc_##name##_rz, vconv_##suffix##z, S, D)
NPUSIM_CONVERSIONS(NPUSIM_PLAIN, NPUSIM_ROUNDED)
NPUSIM_CONVERT(asc_float2half_ro, vconv_f322f16o, float, half)
NPUSIM_CONVERT(asc_deq_int322half, vconv_deq, int32_t, half)
NPUSIM_UNARY(asc_deq_int162b8_h, vconv_deqs162b8h, class T, T, int16_t, 8, 8)
NPUSIM_UNARY(asc_deq_int162b8_l, vconv_deqs162b8l, class T, T, int16_t, 8, 8)
NPUSIM_UNARY(asc_vdeq_int162b8_h, vconv_vdeqs162b8h, class T, T, int16_t, 8, 8)
NPUSIM_UNARY(asc_vdeq_int162b8_l, vconv_vdeqs162b8l, class T, T, int16_t, 8, 8)
#undef NPUSIM_ROUNDED
#undef NPUSIM_PLAIN
#undef NPUSIM_CONVERT
#undef NPUSIM_UNARY

inline void asc_set_deq_scale(half scale) { set_deqscale(scale); }

inline void asc_set_deq_scale(float scale, int16_t offset, bool sign_mode)
{
    npusim::Call("casts.set_deq_word", scale, offset, sign_mode);
}

inline void asc_set_deq_scale(uint64_t* tmp, const float* scale_arr, const int16_t* offset_arr,
                              const bool* sign_mode_arr)
{
    npusim::Vector("ascendc.vector_intrinsics.set_deq_words", npusim::InUb(tmp), npusim::List{scale_arr, ASC_VDEQ_SIZE},
                   npusim::List{offset_arr, ASC_VDEQ_SIZE}, npusim::List{sign_mode_arr, ASC_VDEQ_SIZE});
}

#define NPUSIM_BINARY_COUNT(name)                                                                            \
    template <class D, class S>                                                                              \
    void name(D* dst, const S* src0, const S* src1, uint32_t count)                                          \
    {                                                                                                        \
        npusim::Counting counting(count);                                                                    \
        name(dst, src0, src1, 1, 1, 1, 1, npusim::kDense<D, S>, npusim::kDense<S, D>, npusim::kDense<S, D>); \
    }                                                                                                        \
    NPUSIM_THEN_SYNC(name, 4)
#define NPUSIM_BINARY(name, intrinsic)                                   \
    template <class D, class S>                                          \
    void name(D* dst, const S* src0, const S* src1, NPUSIM_BINARY_SHAPE) \
    {                                                                    \
        intrinsic(dst, src0, src1, NPUSIM_BINARY_VALUES);                \
    }                                                                    \
    NPUSIM_BINARY_COUNT(name)
NPUSIM_BINARY(asc_add, vadd)
NPUSIM_BINARY(asc_and, vand)
NPUSIM_BINARY(asc_div, vdiv)
NPUSIM_BINARY(asc_fma, vmla)
NPUSIM_BINARY(asc_max, vmax)
NPUSIM_BINARY(asc_min, vmin)
NPUSIM_BINARY(asc_mul, vmul)
NPUSIM_BINARY(asc_mul_add, vmadd)
NPUSIM_BINARY(asc_mul_add_relu, vmaddrelu)
NPUSIM_BINARY(asc_mul_cast_half2int8, vmulconv_f162s8)
NPUSIM_BINARY(asc_mul_cast_half2uint8, vmulconv_f162u8)
NPUSIM_BINARY(asc_or, vor)
NPUSIM_BINARY(asc_select, vsel)
NPUSIM_BINARY(asc_sub, vsub)
#undef NPUSIM_BINARY

// The three intrinsics that narrow differ only in their types, so one stands for all.
#define NPUSIM_WITH_RELU(name, intrinsic)                                          \
    template <class D, class S>                                                    \
    void name(D* dst, const S* src0, const S* src1, NPUSIM_BINARY_SHAPE)           \
    {                                                                              \
        if constexpr (std::is_same_v<D, S>) {                                      \
            intrinsic(dst, src0, src1, NPUSIM_BINARY_VALUES);                      \
        } else {                                                                   \
            intrinsic##conv_f322f16(dst, src0, src1, NPUSIM_BINARY_VALUES, false); \
        }                                                                          \
    }                                                                              \
    NPUSIM_BINARY_COUNT(name)
NPUSIM_WITH_RELU(asc_add_relu, vaddrelu)
NPUSIM_WITH_RELU(asc_sub_relu, vsubrelu)
#undef NPUSIM_WITH_RELU
#undef NPUSIM_BINARY_COUNT

#define NPUSIM_WITH_SCALAR(name, intrinsic, Scalar, operand, ...)                   \
    template <class D, class S>                                                     \
    void name(D* dst, const S* src, Scalar value, NPUSIM_UNARY_SHAPE)               \
    {                                                                               \
        intrinsic(dst, src, operand, NPUSIM_UNARY_VALUES, ##__VA_ARGS__);           \
    }                                                                               \
    template <class D, class S>                                                     \
    void name(D* dst, const S* src, Scalar value, uint32_t count)                   \
    {                                                                               \
        npusim::Counting counting(count);                                           \
        name(dst, src, value, 1, 1, 1, npusim::kDense<D, S>, npusim::kDense<S, D>); \
    }                                                                               \
    NPUSIM_THEN_SYNC(name, 4)
namespace npusim {

// There is no instruction that subtracts a scalar. Its negative is added, and the smallest integer is its own.
template <class T>
T Negated(T value)
{
    if constexpr (kIsFloat<T>) {
        return static_cast<T>(0 - static_cast<float>(value));
    } else {
        return static_cast<T>(0 - static_cast<uint64_t>(value));
    }
}

} // namespace npusim
NPUSIM_WITH_SCALAR(asc_add_scalar, vadds, npusim::Element<S>, value)
NPUSIM_WITH_SCALAR(asc_axpy, vaxpy, npusim::Element<S>, value)
NPUSIM_WITH_SCALAR(asc_leakyrelu, vlrelu, npusim::Element<S>, value)
NPUSIM_WITH_SCALAR(asc_max_scalar, vmaxs, npusim::Element<S>, value)
NPUSIM_WITH_SCALAR(asc_min_scalar, vmins, npusim::Element<S>, value)
NPUSIM_WITH_SCALAR(asc_mul_scalar, vmuls, npusim::Element<S>, value)
NPUSIM_WITH_SCALAR(asc_shiftleft, vshl, int64_t, value)
NPUSIM_WITH_SCALAR(asc_shiftright, vshr, int64_t, value, false)
NPUSIM_WITH_SCALAR(asc_shiftright_round, vshr, int64_t, value, true)
NPUSIM_WITH_SCALAR(asc_sub_scalar, vadds, npusim::Element<S>, npusim::Negated(value))
#undef NPUSIM_WITH_SCALAR

#define NPUSIM_COMPARE(suffix)                                                                           \
    template <class T>                                                                                   \
    void asc_##suffix(const T* src0, const T* src1, NPUSIM_BINARY_SHAPE)                                 \
    {                                                                                                    \
        vcmp_##suffix(src0, src1, NPUSIM_BINARY_VALUES);                                                 \
    }                                                                                                    \
    template <class T>                                                                                   \
    void asc_##suffix(uint8_t* dst, const T* src0, const T* src1, NPUSIM_BINARY_SHAPE)                   \
    {                                                                                                    \
        vcmpv_##suffix(dst, src0, src1, NPUSIM_BINARY_VALUES);                                           \
    }                                                                                                    \
    template <class T>                                                                                   \
    void asc_##suffix##_scalar(uint8_t* dst, const T* src, npusim::Element<T> value, NPUSIM_UNARY_SHAPE) \
    {                                                                                                    \
        vcmpvs_##suffix(dst, src, value, NPUSIM_UNARY_VALUES);                                           \
    }                                                                                                    \
    NPUSIM_THEN_SYNC(asc_##suffix, 9)                                                                    \
    NPUSIM_THEN_SYNC(asc_##suffix, 10)                                                                   \
    NPUSIM_THEN_SYNC(asc_##suffix##_scalar, 8)
NPUSIM_COMPARE(eq)
NPUSIM_COMPARE(ge)
NPUSIM_COMPARE(gt)
NPUSIM_COMPARE(le)
NPUSIM_COMPARE(lt)
NPUSIM_COMPARE(ne)
#undef NPUSIM_COMPARE
NPUSIM_SAME_AS(asc_get_cmp_mask, get_cmpmask)
NPUSIM_SAME_AS(asc_set_cmp_mask, set_cmpmask)

#define NPUSIM_REDUCE(name, intrinsic, ...)                         \
    template <class T>                                              \
    void name(T* dst, const T* src, NPUSIM_REDUCING_SHAPE)          \
    {                                                               \
        intrinsic(dst, src, NPUSIM_REDUCING_VALUES, ##__VA_ARGS__); \
    }                                                               \
    template <class T>                                              \
    void name(T* dst, const T* src, uint32_t count)                 \
    {                                                               \
        npusim::Counting counting(count);                           \
        name(dst, src, 1, 1, 1, 8);                                 \
    }                                                               \
    NPUSIM_THEN_SYNC(name, 3)
#define NPUSIM_EXTREME(which)                                                      \
    NPUSIM_REDUCE(asc_datablock_reduce_##which, vcg##which)                        \
    NPUSIM_REDUCE(asc_repeat_reduce_##which##_index_value, vc##which, INDEX_VALUE) \
    NPUSIM_REDUCE(asc_repeat_reduce_##which##_only_index, vc##which, ONLY_INDEX)   \
    NPUSIM_REDUCE(asc_repeat_reduce_##which##_only_value, vc##which, ONLY_VALUE)   \
    NPUSIM_REDUCE(asc_repeat_reduce_##which##_value_index, vc##which, VALUE_INDEX) \
    template <class T>                                                             \
    void asc_get_reduce_##which##_cnt(T& val, uint32_t& index)                     \
    {                                                                              \
        const uint64_t both = get_max_min_cnt();                                   \
        __builtin_memcpy(&val, &both, sizeof(T));                                  \
        index = both >> 32;                                                        \
    }
NPUSIM_EXTREME(max)
NPUSIM_EXTREME(min)
NPUSIM_REDUCE(asc_datablock_reduce_sum, vcgadd)
NPUSIM_REDUCE(asc_pair_reduce_sum, vcpadd)
NPUSIM_REDUCE(asc_repeat_reduce_sum, vcadd, false)
#undef NPUSIM_EXTREME
#undef NPUSIM_REDUCE
NPUSIM_SAME_AS(asc_get_acc_val, get_acc_val)

template <class T>
void asc_duplicate(T* dst, npusim::Element<T> src, uint8_t repeat, uint16_t dstBlock, uint16_t dstRepeat)
{
    vector_dup(dst, src, repeat, dstBlock, 1, dstRepeat, 0);
}

template <class T>
void asc_duplicate(T* dst, npusim::Element<T> src, uint32_t count)
{
    npusim::Counting counting(count);
    asc_duplicate(dst, src, 1, 1, 8);
}
NPUSIM_THEN_SYNC(asc_duplicate, 3)

template <class T>
void asc_gather(T* dst, const T* src, const uint32_t* src_offset, uint16_t dstRepeat, uint8_t repeat)
{
    vgather(dst, src_offset, (uint64_t)src, dstRepeat, repeat);
}

template <class T>
void asc_gather(T* dst, const T* src, const uint32_t* src_offset, uint32_t count)
{
    npusim::Counting counting(count);
    asc_gather(dst, src, src_offset, 8, 1);
}
NPUSIM_THEN_SYNC(asc_gather, 4)

template <class T>
void asc_gather_datablock(T* dst, const T* src, const uint32_t* src_offset, uint16_t dstRepeat, uint8_t dstBlock,
                          uint8_t repeat)
{
    vgatherb(dst, src_offset, (uint64_t)src, dstRepeat, dstBlock, repeat);
}
NPUSIM_THEN_SYNC(asc_gather_datablock, 6)

template <class T>
void asc_reduce(T* dst, const npusim::Element<T>* src0, const npusim::Element<T>* src1, uint16_t repeat,
                uint8_t src0Block, uint8_t pattern_mode, uint16_t src0Repeat, uint8_t src1Repeat)
{
    vreducev2(dst, src0, src1, repeat, src0Block, pattern_mode, src0Repeat, src1Repeat);
}

template <class T>
void asc_reduce(T* dst, const T* src0, const T* src1, uint32_t count)
{
    npusim::Counting counting(count);
    vreducev2(dst, src0, src1, 1, 1, 0, 8, 8);
}
NPUSIM_THEN_SYNC(asc_reduce, 4)
NPUSIM_SAME_AS(asc_get_rsvd_count, get_rsvd_cnt)

template <class... A>
void asc_squeeze(A&&...)
    NPUSIM_UNSUPPORTED("the vendor does not say what its strides mean; use vreducev2 or asc_reduce");

NPUSIM_WITH_SYNC(asc_bitsort, vbitsort, 4)
NPUSIM_WITH_SYNC(asc_brcb, vbrcb, 5)
NPUSIM_WITH_SYNC(asc_mrgsort4, vmrgsort4, 9)
NPUSIM_WITH_SYNC(asc_transpose, vtranspose, 2)
NPUSIM_WITH_SYNC(asc_transto5hd_b8, scatter_vnchwconv_b8, 7)
NPUSIM_WITH_SYNC(asc_transto5hd_b16, scatter_vnchwconv_b16, 5)
NPUSIM_WITH_SYNC(asc_transto5hd_b32, scatter_vnchwconv_b32, 5)

inline void asc_get_vms4_sr(uint16_t sorted_num[ASC_C_API_MRGSORT_ELEMENT_LEN])
{
    const int64_t counts = get_vms4_sr();
    __builtin_memcpy(sorted_num, &counts, sizeof(counts));
}

template <class T>
void asc_set_va_reg(ub_addr8_t addr, T* const* src_array)
{
    set_va_reg_sb(addr, (const uint64_t*)src_array);
}
