// What the headers and npusim's native runtime agree on.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace npusim {

// A call is a name and a row of values. npusim/ascendc/values.py reads them, and says what each kind holds.
enum class Kind : uint8_t {
    kNone = 'n',
    kBool = 'b',
    kSigned = 'i',
    kUnsigned = 'u',
    kFloat = 'f',
    kType = 't',
    kText = 's',
    kBytes = 'x',
    kMember = 'e',
    kStruct = 'r',
    kList = 'l',
    kKeyword = 'k',
    kHandle = 'h',
    kLocal = 'L',
    kGlobal = 'G',
    kPointer = 'p',
};

constexpr int kAnswerWords = 8;
constexpr size_t kArgumentAlignment = 64; // of each argument of a kernel, in the bytes that it is given

// No real memory lies at a device address. Each on-chip memory has a window of 4 GiB, in the order of Hardware, and
// the allocations of GM follow. npusim/ascendc/addresses.py has the same figures.
constexpr int kWindowBits = 32;
constexpr uint64_t kOnChipStart = 0x0F00ULL << kWindowBits;
constexpr uint64_t kGlobalStart = 0x1000ULL << kWindowBits;
constexpr uint64_t kGlobalEnd = 0x5000ULL << kWindowBits;

} // namespace npusim

#pragma GCC visibility push(default)
extern "C" {
// Calls nest, since reading an argument may be a scalar access: each starts at the mark that it was given.
size_t npusim_mark();
void npusim_put(npusim::Kind kind, const char* label, uint64_t first, uint64_t second);
void npusim_send(const char* name, size_t mark, uint64_t* answer);
// An integer has lost bits in an explicit cast.
void npusim_cut(int64_t value, uint64_t kept, int bits);
}
#pragma GCC visibility pop
