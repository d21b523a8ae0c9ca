// Loads and stores through plain pointers. The compiler calls a hook just before each, and cannot be told to skip the
// access. So a page is put behind a device address: a load finds the simulated value there, and a store leaves its own.
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <unordered_map>

#include "context.h"

namespace npusim {
namespace {

std::unordered_map<uint64_t, bool> pages; // true if it is ours to remove, and no part of what GmAlloc gave
const auto kPageBytes = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));

void MapPages(uint64_t address, size_t size)
{
    for (uint64_t page = address / kPageBytes * kPageBytes; page < address + size; page += kPageBytes) {
        if (pages.count(page) == 0) {
            const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
            pages[page] = mmap((void*)page, kPageBytes, PROT_READ | PROT_WRITE, flags, -1, 0) == (void*)page;
        }
    }
}

// The widest aligned word at the start of these bytes.
size_t WordAt(uint64_t address, size_t size)
{
    size_t word = sizeof(uint64_t);
    while (word > size || address % word != 0) {
        word /= 2;
    }
    return word;
}

bool IsOnDevice(uint64_t address) { return address - kOnChipStart < kGlobalEnd - kOnChipStart; }

// Whether the bytes are a core's own variables, or its constants.
inline bool IsOwn(const Context& context, uint64_t address, size_t size)
{
    const auto* start = reinterpret_cast<const char*>(address);
    const auto within = [=](const void* low, const char* high) {
        return low <= start && start <= high && size <= static_cast<size_t>(high - start);
    };
    return within(__builtin_frame_address(0), context.base) || within(context.image->start, context.image->end);
}

__attribute__((noinline)) void Load(Context& context, uint64_t address, size_t size)
{
    if (!IsOnDevice(address)) {
        Tell(context, "ascendc.pointers.stray", address, false);
    }
    std::string bytes; // another core may run, and use the page, before the last word is read
    while (bytes.size() < size) {
        const size_t word = WordAt(address + bytes.size(), size - bytes.size());
        const uint64_t bits = Tell(context, "ascendc.pointers.load", address + bytes.size(), word);
        bytes.append(reinterpret_cast<const char*>(&bits), word);
    }
    MapPages(address, size);
    memcpy(reinterpret_cast<void*>(address), bytes.data(), size);
}

__attribute__((noinline)) void Announce(Context& context, uint64_t address, size_t size)
{
    constexpr size_t kLargest = 1 << 24;
    if (!IsOnDevice(address) || size > kLargest) {
        Tell(context, "ascendc.pointers.stray", address, true);
    }
    Settle(context);
    MapPages(address, size);
    context.store.address = address;
    context.store.size = size;
    Trace(context, context.store.chain, __builtin_frame_address(0));
}

inline void BeforeLoad(uint64_t address, size_t size)
{
    if (size != 0 && !IsOwn(*current, address, size)) {
        Load(*current, address, size);
    }
}

inline void BeforeStore(uint64_t address, size_t size)
{
    if (size != 0 && !IsOwn(*current, address, size)) {
        Announce(*current, address, size);
    }
}

} // namespace

void Settle(Context& context)
{
    Store& store = context.store;
    while (store.size != 0) {
        const size_t word = WordAt(store.address, store.size), mark = npusim_mark();
        uint64_t bits = 0;
        memcpy(&bits, reinterpret_cast<const void*>(store.address), word);
        for (const uint64_t value : {store.address, static_cast<uint64_t>(word), bits}) {
            npusim_put(Kind::kUnsigned, "uint64", value, 0);
        }
        store.address += word;
        store.size -= word;
        context.exchange.chain = store.chain;
        Ask(context, "ascendc.pointers.store", mark);
    }
}

// After a launch, so that the host crashes on a device pointer as it would with a card.
NPUSIM_EXPORT void npusim_remove_pages()
{
    for (const auto& [page, ours] : pages) {
        if (ours) {
            munmap(reinterpret_cast<void*>(page), kPageBytes);
        }
    }
    pages.clear();
}

#define NPUSIM_HOOKS(size)                                                                          \
    NPUSIM_EXPORT void __asan_load##size##_noabort(uint64_t address) { BeforeLoad(address, size); } \
    NPUSIM_EXPORT void __asan_store##size##_noabort(uint64_t address) { BeforeStore(address, size); }
NPUSIM_HOOKS(1)
NPUSIM_HOOKS(2)
NPUSIM_HOOKS(4)
NPUSIM_HOOKS(8)
NPUSIM_HOOKS(16)

NPUSIM_EXPORT void __asan_loadN_noabort(uint64_t address, size_t size) { BeforeLoad(address, size); }
NPUSIM_EXPORT void __asan_storeN_noabort(uint64_t address, size_t size) { BeforeStore(address, size); }
NPUSIM_EXPORT void __asan_handle_no_return() {}

NPUSIM_EXPORT void* __asan_memmove(void* target, const void* source, size_t size)
{
    BeforeLoad(reinterpret_cast<uint64_t>(source), size);
    BeforeStore(reinterpret_cast<uint64_t>(target), size);
    return memmove(target, source, size);
}

NPUSIM_EXPORT void* __asan_memcpy(void* target, const void* source, size_t size)
{
    return __asan_memmove(target, source, size);
}

NPUSIM_EXPORT void* __asan_memset(void* target, int byte, size_t size)
{
    BeforeStore(reinterpret_cast<uint64_t>(target), size);
    return memset(target, byte, size);
}

} // namespace npusim
