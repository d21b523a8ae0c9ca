// The scalar unit's intrinsics: order, the core's identity and registers, its caches, and bits.
#pragma once

#include "npusim/intrinsics_operands.h"
#include "npusim/kernel.h"

inline void set_flag(pipe_t source, pipe_t target, int64_t id)
{
    npusim::Call("sync.set_flag_between", source, target, id);
}
inline void wait_flag(pipe_t source, pipe_t target, int64_t id)
{
    npusim::Call("sync.wait_flag_between", source, target, id);
}
inline void pipe_barrier(pipe_t pipe) { npusim::Call("sync.pipe_barrier", pipe); }
inline void dsb(mem_dsb_t memories) { npusim::Call("system.data_sync_barrier", memories); }
inline void trap() { npusim::Call("system.trap"); }

// Bits 4 and 5 of the message are its mode, and bits 8 to 11 its flag.
inline void ffts_cross_core_sync(pipe_t pipe, uint64_t message)
{
    npusim::Call("sync.cross_core_set_flag", message >> 8 & 15, message >> 4 & 3, pipe);
}
inline void wait_flag_dev(int64_t id) { npusim::Call("sync.cross_core_wait_flag", id); }

template <class... A>
void hset_flag(A&&...) NPUSIM_UNSUPPORTED("the vendor does not say what it orders; use set_flag and wait_flag");
template <class... A>
void hwait_flag(A&&...) NPUSIM_UNSUPPORTED("the vendor does not say what it orders; use set_flag and wait_flag");

namespace npusim {

// Registers that a kernel can read back, and that no result depends on.
inline uint64_t ffts_base_address = 0;
inline uint64_t mmad_direction = 0;

} // namespace npusim

inline int64_t get_block_idx() { return block_idx; }
inline int64_t get_block_num() { return block_num; }
inline int64_t get_subblockid() { return npusim::sub_block_index; }
inline int64_t get_subblockdim() { return npusim::sub_block_count; }
inline int64_t get_coreid() { return npusim::Call("ascendc.scalar_intrinsics.core_number").As<int64_t>(); }
inline int64_t get_arch_ver() { return int64_t{0x220} << 32; }
inline int64_t get_sys_cnt() { return npusim::Call("system.system_cycle").As<int64_t>(); }
__attribute__((noinline)) inline int64_t get_pc() { return (int64_t)__builtin_return_address(0); }
inline int64_t get_ffts_base_addr() { return npusim::ffts_base_address; }
inline void set_ffts_base_addr(uint64_t address) { npusim::ffts_base_address = address; }
inline int64_t get_ctrl()
{
    return npusim::Call("ascendc.scalar_intrinsics.control_word").As<int64_t>() | npusim::mmad_direction;
}

inline void set_ctrl(uint64_t word)
{
    npusim::mmad_direction = word & 1ULL << 51;
    npusim::Call("ascendc.scalar_intrinsics.set_control_word", word ^ npusim::mmad_direction);
}

// An offset in one of the core's memories, as an address. On a vector core that can only be UB.
inline uint64_t get_imm(uint64_t offset)
{
#ifdef __DAV_VEC__
    return npusim::Call("ascendc.pointers.name_offset", offset).As<uint64_t>();
#else
    return offset;
#endif
}

namespace npusim {

// Stands between a cast to a __ubuf__ pointer and its operand, which may be a bare offset.
struct UbAddress {
    void* address;

    template <class From>
    explicit UbAddress(From value) : address((void*)value)
    {
        if constexpr (std::is_integral_v<From>) {
            address = (uint64_t)address >> kWindowBits ? address : (void*)get_imm((uint64_t)address);
        }
    }

    void* operator+() const { return address; }
};

} // namespace npusim

template <class... A>
int64_t get_status(A&&...) NPUSIM_UNSUPPORTED("the status register is not simulated");
template <class... A>
int64_t get_overflow_status(A&&...) NPUSIM_UNSUPPORTED("the status register is not simulated");

inline void dcci(const volatile void* address, uint64_t lines, uint64_t cache = CACHELINE_OUT)
{
    if (lines == ENTIRE_DATA_CACHE || cache == CACHELINE_UB) {
        npusim::Call("ascendc.caches.clean", nullptr, ENTIRE_DATA_CACHE, dcci_dst_t(cache));
    } else {
        npusim::Call("ascendc.caches.clean", npusim::Pointer{address}, SINGLE_CACHE_LINE, dcci_dst_t(cache));
    }
}

// These two pass the cache by. Their offset counts bytes.
template <class T>
T ld_dev(T* address, int16_t offset)
{
    return npusim::Call("ascendc.caches.read_past", npusim::InGm<T>((char*)address + offset)).template As<T>();
}

template <class T>
void st_dev(npusim::Element<T> value, T* address, int16_t offset)
{
    npusim::Call("ascendc.caches.write_past", npusim::InGm<T>((char*)address + offset), value);
}

// Hints, which the chip may drop too.
inline void dc_preload(const void*, int64_t) {}
inline void preload(const void*, int64_t = 0) {}
inline void icache_preload(int64_t) {}
inline int64_t get_icache_prl_st() { return 0; }

// Its low three bits are the type, and the next two the operation.
inline int64_t get_st_atomic_cfg()
{
    const npusim::Answer both = npusim::Call("atomics.store_config");
    return both.As<int64_t>(0) | both.As<int64_t>(1) << 3;
}
inline void set_st_atomic_cfg(atomic_type_t type, atomic_op_t op)
{
    npusim::Call("atomics.set_store_config", type, op);
}
inline void set_st_atomic_cfg(uint64_t word) { set_st_atomic_cfg(atomic_type_t(word & 7), atomic_op_t(word >> 3 & 3)); }

inline uint64_t sbitset0(uint64_t word, int64_t bit) { return word & ~(1ULL << (bit & 63)); }
inline uint64_t sbitset1(uint64_t word, int64_t bit) { return word | 1ULL << (bit & 63); }
#define NPUSIM_COUNT_BITS(name, function, ...)                                              \
    inline int64_t name(uint64_t word)                                                      \
    {                                                                                       \
        return npusim::Call("ascendc.vector." function, word, ##__VA_ARGS__).As<int64_t>(); \
    }
NPUSIM_COUNT_BITS(bcnt0, "count_bits", 0)
NPUSIM_COUNT_BITS(bcnt1, "count_bits", 1)
NPUSIM_COUNT_BITS(sff0, "first_bit", 0)
NPUSIM_COUNT_BITS(sff1, "first_bit", 1)
NPUSIM_COUNT_BITS(clz, "leading_zeros")
NPUSIM_COUNT_BITS(sflbits, "sign_bits")
#undef NPUSIM_COUNT_BITS

#define NPUSIM_ROUND_SCALAR(name, D, mode)                                                                         \
    inline D name(float value)                                                                                     \
    {                                                                                                              \
        return npusim::Call("ascendc.scalar_intrinsics.convert", value, npusim::Type<D>{}, "CAST_" #mode).As<D>(); \
    }
NPUSIM_ROUND_SCALAR(conv_f322f16o, half, ODD)
NPUSIM_ROUND_SCALAR(conv_f322s32a, int32_t, ROUND)
NPUSIM_ROUND_SCALAR(conv_f322s32c, int32_t, CEIL)
NPUSIM_ROUND_SCALAR(conv_f322s32f, int32_t, FLOOR)
NPUSIM_ROUND_SCALAR(conv_f322s32r, int32_t, RINT)
#undef NPUSIM_ROUND_SCALAR
