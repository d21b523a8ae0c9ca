// Scalar reads of GM that nothing has written. Once Python has answered one, the same call needs it for no other
// element.
#include <string.h>

#include <unordered_map>
#include <vector>

#include "context.h"
#include "key.h"

namespace npusim {
namespace {

constexpr uint32_t kMostRereads = 8;   // of one element in one turn of a core; Python must see a core that polls
constexpr size_t kMostElements = 4096; // whose reads are counted at once

// npusim/ascendc/reads.py has the same layout. Addresses are those of the records.
struct Table {
    int64_t origin, host; // the pointer and the host's address that stand for address 0
    int64_t start, end, memory;
    int64_t size, scale; // of an element, and of a step in the call's second value
    int64_t spareBits;   // above the sign, in a word; 0 if it has none
    int64_t isFloat;
    int64_t addressOffset; // in the record
    int64_t (*fillInLine)(char* record, int64_t start, int64_t end, int64_t memory);
    char record[kRecordBytes];
};

struct Reader {
    std::vector<uint64_t> key;
    Table table;
};

std::unordered_map<uint64_t, Reader> readers; // by the hash of the key
std::unordered_map<uint64_t, uint32_t> rereads;
const Context* rereader;
std::vector<int64_t> answered, handedOver; // addresses

// A tensor and an index, or an address and a size.
bool MakeKey(const Exchange& exchange, Key& made)
{
    const Value* values = exchange.values + exchange.mark;
    if (exchange.count != exchange.mark + 2 || values[0].first - kGlobalStart >= kGlobalEnd - kGlobalStart) {
        return false;
    }
    const bool isTensor = static_cast<Kind>(values[0].kind) == Kind::kGlobal;
    made.Start(exchange, 0);
    made.Add(reinterpret_cast<uint64_t>(values[0].label), values[0].first >> kWindowBits, values[0].second,
             isTensor ? 0 : values[1].first);
    return true;
}

uint64_t PointerOf(const Exchange& exchange, const Table& table)
{
    const Value* values = exchange.values + exchange.mark;
    return values[0].first + values[1].first * table.scale;
}

// Counts the read.
bool MayBePolling(const Context& context, uint64_t pointer)
{
    if (rereader != &context || rereads.size() == kMostElements) {
        rereads.clear();
        rereader = &context;
    }
    uint32_t& count = rereads[pointer];
    count += count < kMostRereads ? 1 : 0;
    return count == kMostRereads;
}

} // namespace

bool ReadConstant(Context& context, Key& key)
{
    Exchange& exchange = context.exchange;
    // A core's first read sets up its cache.
    if (!context.hasRead || exchange.states[0] == 0 || !MakeKey(exchange, key)) {
        return false;
    }
    const auto found = readers.find(key.Hash());
    if (found == readers.end() || !key.Is(found->second.key)) {
        return false;
    }
    const Table& table = found->second.table;
    const Value* values = exchange.values + exchange.mark;
    const uint64_t pointer = PointerOf(exchange, table);
    const auto address = static_cast<int64_t>(pointer - table.origin);
    const bool isNear = table.scale == 0 || values[1].first >> kWindowBits == 0;
    if (!isNear || address < table.start || address > table.end - table.size || address % table.size != 0 ||
        MayBePolling(context, pointer)) {
        return false;
    }
    answered.push_back(address);
    char* record = Issue(context, table.record, kRecordBytes);
    memcpy(record + table.addressOffset, &address, sizeof(address));
    table.fillInLine(record, table.start, table.end, table.memory);
    uint64_t bits = 0;
    memcpy(&bits, reinterpret_cast<const char*>(table.host + address), table.size);
    if (table.isFloat != 0) {
        bits =
            __builtin_bit_cast(uint64_t, static_cast<double>(__builtin_bit_cast(float, static_cast<uint32_t>(bits))));
    }
    memset(exchange.answer, 0, sizeof(exchange.answer));
    exchange.answer[0] = static_cast<int64_t>(bits << table.spareBits) >> table.spareBits;
    exchange.count = exchange.mark;
    return true;
}

void HandOverReads(Exchange& exchange)
{
    handedOver.swap(answered);
    answered.clear();
    exchange.reads = handedOver.data();
    exchange.readBytes = handedOver.size() * sizeof(int64_t);
}

// Python calls this while it answers such a read.
NPUSIM_EXPORT void npusim_remember_read(Exchange* exchange, const Table* table)
{
    static Key key;
    if (MakeKey(*exchange, key)) {
        readers[key.Hash()] = {key.Words(), *table};
        Context& context = *reinterpret_cast<Context*>(exchange);
        context.hasRead = true;
        MayBePolling(context, PointerOf(*exchange, *table));
    }
}

NPUSIM_EXPORT void npusim_forget_reads()
{
    readers.clear();
    rereads.clear();
}

} // namespace npusim
