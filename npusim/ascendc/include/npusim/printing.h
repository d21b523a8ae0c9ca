// printf, assert and the dumps.
#pragma once

#include <assert.h>
#include <stdio.h>
#include <time.h>

#include "npusim/tensors.h"

#if defined(ASCENDC_DUMP) && ASCENDC_DUMP == 0
#define NPUSIM_PRINTS false
#else
#define NPUSIM_PRINTS true
#endif

namespace npusim {

// It arrives as a pair: the type of a number, or null, and the value.
template <class T>
struct Printed {
    T value;

    void NpusimPut() const
    {
        npusim_put(Kind::kList, nullptr, 2, 0);
        if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
            Put(Packer{}, nullptr);
            const auto address = (uint64_t)value;
            const bool isText = kIsOneOf<T, char*, const char*> && (address < kOnChipStart || address >= kGlobalEnd);
            isText ? Put(Packer{}, (const char*)address) : Put(Packer{}, address);
        } else if constexpr (std::is_enum_v<T> || kIsOneOf<T, AscendC::int4b_t>) {
            Put(Packer{}, Type<int32_t>{});
            Put(Packer{}, static_cast<int64_t>(value));
        } else {
            using Number = std::conditional_t<kIsOneOf<T, long double>, double, T>;
            Put(Packer{}, Type<Number>{});
            Put(Packer{}, static_cast<Number>(value));
        }
    }
};

template <class... Values>
int Print(const char* format, Values... values)
{
    if constexpr (NPUSIM_PRINTS) {
        Call("ascendc.printing.printf", format, Printed<Values>{values}...);
    }
    return 0;
}

template <class... Values>
[[noreturn]] void Fail(const char* condition, const char* format = "", Values... values)
{
    Call("ascendc.printing.fail", condition, format, Printed<Values>{values}...);
    __builtin_trap();
}

} // namespace npusim

#ifdef __NPU_DEVICE__
// These two are better matches than the C library's, which is the one that the host's build has.
inline int printf(const char* format) __attribute__((enable_if(true, ""))) { return npusim::Print(format); }
template <class First, class... Others>
int printf(const char* format, First first, Others... others)
{
    return npusim::Print(format, first, others...);
}

// A later <cassert> brings back the C library's assert, which ends here.
extern "C" inline void __assert_fail(const char* condition, const char*, unsigned, const char*) noexcept
{
    npusim::Fail(condition);
}
#define NPUSIM_FAIL(text, ...) ::npusim::Fail(text __VA_OPT__(, ) __VA_ARGS__)
#else
#define NPUSIM_FAIL(text, ...) __assert_fail(text, __FILE__, __LINE__, __PRETTY_FUNCTION__)
#endif

#undef assert
#if NPUSIM_PRINTS && !defined(NDEBUG)
#define assert(condition, ...) (static_cast<bool>(condition) ? void(0) : NPUSIM_FAIL(#condition, __VA_ARGS__))
#define ascendc_assert(condition, ...) (static_cast<bool>(condition) ? void(0) : NPUSIM_FAIL(#condition, __VA_ARGS__))
#else
#define assert(...) void(0)
#define ascendc_assert(...) void(0)
#endif

// As on the card, only a build with ASCENDC_DEBUG checks these.
#ifdef ASCENDC_DEBUG
#define ASCENDC_ASSERT(condition, ...) ascendc_assert(condition)
#else
#define ASCENDC_ASSERT(...)
#endif
#define ASCENDC_DEBUG_ASSERT(...) ASCENDC_ASSERT(__VA_ARGS__)
#ifndef ASSERT
#define ASSERT(...) ASCENDC_ASSERT(__VA_ARGS__)
#endif
#define KERNEL_LOG(...)
#define DEBUG_CODE(...)

// Marks for the card's profiler. npusim times every instruction.
#define TRACE_START(...)
#define TRACE_STOP(...)
inline void asc_prof_start() {}
inline void asc_prof_stop() {}

inline void asc_time_stamp([[maybe_unused]] uint32_t desc_id)
{
#ifdef ASCENDC_TIME_STAMP_ON
    npusim::Call("printing.print_time_stamp", desc_id);
#endif
}

#ifdef __NPU_DEVICE__
inline uint64_t clock() __attribute__((enable_if(true, "")))
{
    return npusim::Call("system.system_cycle").As<uint64_t>();
}
#endif

#define NPUSIM_DUMP(name, memory)                                                                     \
    template <class T>                                                                                \
    void name(T* input, uint32_t desc, uint32_t dump_size)                                            \
    {                                                                                                 \
        if constexpr (NPUSIM_PRINTS) {                                                                \
            npusim::Call("printing.dump_tensor", npusim::Pointer<T>{input, memory}, desc, dump_size); \
        }                                                                                             \
    }
NPUSIM_DUMP(asc_dump, nullptr)
NPUSIM_DUMP(asc_dump_gm, "GM")
NPUSIM_DUMP(asc_dump_ubuf, "UB")
NPUSIM_DUMP(asc_dump_l1buf, "L1")
NPUSIM_DUMP(asc_dump_cbuf, "L0C")
#undef NPUSIM_DUMP

template <class... Values>
void PRINTF(const char* format, Values... values)
{
    npusim::Print(format, values...);
}

inline void GetCannVersion(char*& versionStr, uint64_t& version, uint64_t& timeStamp)
{
    versionStr = const_cast<char*>("npusim");
    version = timeStamp = 0;
}

namespace AscendC {

// The card collects what is printed in this buffer. Here it appears at once.
inline void InitDump(bool, uint32_t) {}
inline void InitDump(bool, uint8_t*, uint32_t) {}

using ::printf;
using ::PRINTF;

template <template <class> class Tensor, class T>
void DumpTensor(const Tensor<T>& tensor, uint32_t desc, uint32_t dumpSize, const ShapeInfo& shapeInfo = {})
{
    if constexpr (NPUSIM_PRINTS) {
        npusim::Call("printing.dump_tensor", tensor, desc, dumpSize, npusim::List{shapeInfo.shape, shapeInfo.shapeDim});
    }
}

template <template <class> class Tensor, class T>
void DumpAccChkPoint(const Tensor<T>& tensor, uint32_t index, uint32_t countOff, uint32_t dumpSize)
{
    DumpTensor(tensor[countOff], index, dumpSize);
}

inline void PrintTimeStamp(uint32_t descId) { asc_time_stamp(descId); }

} // namespace AscendC
