// The hooks of clang's checks of integer arithmetic. The structs are those that its documented interface passes.
#include <unordered_map>

#include "context.h"

namespace npusim {
namespace {

constexpr int kMostReports = 16; // of one place in the code, in one launch

struct Place {
    const char* file;
    uint32_t line, column;
};

struct IntegerType {
    uint16_t kind, info;

    int Bits() const { return 1 << (info >> 1); }
    int64_t Read(uint64_t word) const
    {
        const int spare = Bits() < 64 ? 64 - Bits() : 0;
        return (info & 1) != 0 ? static_cast<int64_t>(word << spare) >> spare : static_cast<int64_t>(word);
    }
};

struct OneType {
    Place place;
    const IntegerType* type;
};

struct TwoTypes {
    Place place;
    const IntegerType *first, *second;
};

std::unordered_map<const void*, int> reports;

bool IsWorthTelling(const void* place)
{
    auto& told = reports[place];
    if (told >= kMostReports) {
        return false;
    }
    ++told;
    return true;
}

void Overflowed(const OneType* check, char sign, uint64_t left, uint64_t right)
{
    const IntegerType& type = *check->type;
    if (sign == '/' && right == 0) {
        current->quotient = Tell(*current, "ascendc.integers.divided_by_zero", type.Bits());
    } else if (sign == '/' || IsWorthTelling(check)) {
        Tell(*current, "ascendc.integers.overflowed", sign, type.Read(left), type.Read(right), type.Bits());
    }
}

void Truncated(const void* place, int64_t value, int64_t kept, int bits)
{
    // Kernels cut on-chip addresses to 32 bits, where the card's have no more.
    if (static_cast<uint64_t>(value) - kOnChipStart >= kGlobalStart - kOnChipStart && IsWorthTelling(place)) {
        Tell(*current, "ascendc.integers.truncated", value, kept, bits);
    }
}

} // namespace

NPUSIM_EXPORT void npusim_forget_reports() { reports.clear(); }

#define NPUSIM_OVERFLOW(name, sign)                                                                    \
    NPUSIM_EXPORT void __ubsan_handle_##name##_overflow(OneType* check, uint64_t left, uint64_t right) \
    {                                                                                                  \
        Overflowed(check, sign, left, right);                                                          \
    }
NPUSIM_OVERFLOW(add, '+')
NPUSIM_OVERFLOW(sub, '-')
NPUSIM_OVERFLOW(mul, '*')
NPUSIM_OVERFLOW(divrem, '/')

NPUSIM_EXPORT void __ubsan_handle_negate_overflow(OneType* check, uint64_t value) { Overflowed(check, '-', 0, value); }

NPUSIM_EXPORT void __ubsan_handle_implicit_conversion(TwoTypes* check, uint64_t value, uint64_t kept)
{
    Truncated(check, check->first->Read(value), check->second->Read(kept), check->second->Bits());
}

NPUSIM_EXPORT void __ubsan_handle_out_of_bounds(TwoTypes* check, uint64_t index)
{
    const char* array = reinterpret_cast<const char*>(check->first + 1); // a type's name follows its description
    Tell(*current, "ascendc.integers.out_of_bounds", check->second->Read(index), array);
}

extern "C" void npusim_cut(int64_t value, uint64_t kept, int bits)
{
    if (current != nullptr && current->image != nullptr) {
        Chain chain; // the first address is in the cast itself, which many places share
        Trace(*current, chain, __builtin_frame_address(0));
        Truncated(reinterpret_cast<const void*>(chain.addresses[1]), value, static_cast<int64_t>(kept), bits);
    }
}

} // namespace npusim
