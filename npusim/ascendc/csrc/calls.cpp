// Takes each call to Python, unless Python has said before what the same call does in the same state.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <utility>
#include <vector>

#include "context.h"
#include "key.h"

namespace npusim {
namespace {

constexpr size_t kBatchBytes = 512 * kRecordBytes;
constexpr size_t kCoreOffset = 4; // in a record

// An address in GM is no part of a key. At `offset` in the records goes that of a value, plus `distance`.
struct Patch {
    uint64_t offset;
    uint64_t value;
    uint64_t distance;
};

struct Effect {
    std::vector<uint64_t> key;
    std::string records;
    std::vector<Patch> patches;
    uint64_t state;
    uint64_t answer[kAnswerWords];
};

void MakeKey(const Exchange& exchange, uint64_t state, Key& made)
{
    made.Start(exchange, state);
    for (size_t i = exchange.mark, end = exchange.count; i < end; ++i) {
        const Value& value = exchange.values[i];
        const auto kind = static_cast<Kind>(value.kind);
        const bool inGm = (kind == Kind::kGlobal || kind == Kind::kPointer) && value.first >= kGlobalStart;
        const uint64_t first = inGm ? value.first >> kWindowBits << kWindowBits : value.first;
        made.Add(value.kind, reinterpret_cast<uint64_t>(value.label), first, value.second);
    }
}

// An open table, since the standard one divides by a prime and follows two pointers for each call.
template <class Entry>
class OpenTable {
public:
    // Its hash is 0 if it is free.
    std::pair<uint64_t, Entry>& Slot(uint64_t hash)
    {
        for (size_t at = hash >> 32;; ++at) {
            auto& slot = slots_[at & (slots_.size() - 1)];
            if (slot.first == (hash | 1) || slot.first == 0) {
                return slot;
            }
        }
    }

    void Set(uint64_t hash, Entry entry)
    {
        if (2 * ++count_ > slots_.size()) {
            for (auto& old : std::exchange(slots_, Slots(2 * slots_.size()))) {
                if (old.first != 0) {
                    Slot(old.first) = std::move(old);
                }
            }
        }
        Slot(hash) = {hash | 1, std::move(entry)};
    }

private:
    using Slots = std::vector<std::pair<uint64_t, Entry>>;

    Slots slots_ = Slots(64);
    size_t count_ = 0;
};

// Launches take turns, so one of each will do.
struct Memory {
    OpenTable<int> parts;      // which of the two states each name depends on
    OpenTable<Effect> effects; // by the hash of the key; of two that share one, the later stays
    std::vector<char> batch;
    size_t batchBytes = 0;
};
Key key;

Memory& Remembered()
{
    static Memory memory;
    return memory;
}

uint64_t HashOfName(const Exchange& exchange) { return Mix(0, reinterpret_cast<uint64_t>(exchange.name)); }

bool Recall(Context& context)
{
    Exchange& exchange = context.exchange;
    const auto& [isKnown, part] = Remembered().parts.Slot(HashOfName(exchange));
    if (isKnown == 0) {
        return ReadConstant(context, key);
    }
    if (exchange.states[part] == 0) {
        return false;
    }
    MakeKey(exchange, exchange.states[part], key);
    const Effect& effect = Remembered().effects.Slot(key.Hash()).second;
    if (!key.Is(effect.key)) {
        return false;
    }
    char* records = Issue(context, effect.records.data(), effect.records.size());
    for (const Patch& patch : effect.patches) {
        const uint64_t address = exchange.values[exchange.mark + patch.value].first + patch.distance;
        memcpy(records + patch.offset, &address, sizeof(address));
    }
    exchange.states[part] = effect.state;
    memcpy(exchange.answer, effect.answer, sizeof(effect.answer));
    exchange.count = exchange.mark;
    return true;
}

void AskPython(Context& context, size_t mark)
{
    Exchange& exchange = context.exchange;
    if (context.image != nullptr) {
        Memory& memory = Remembered(); // Python takes the records before any other core runs
        exchange.records = memory.batch.data();
        exchange.recordBytes = std::exchange(memory.batchBytes, 0);
        HandOverReads(exchange);
    } else {
        fflush(nullptr); // what the program has printed comes before what Python does
    }
    context.native = false;
    const int goOn = context.server(&exchange);
    Enter(context);
    exchange.count = mark;
    if (goOn == 0 && context.guarded) {
        siglongjmp(context.exit, 1);
    }
    context.watch.answers = Mix(context.watch.answers, exchange.answer[0]);
}

} // namespace

char* Issue(const Context& context, const char* records, size_t size)
{
    Memory& memory = Remembered();
    if (memory.batchBytes + size > memory.batch.size()) {
        memory.batch.resize(2 * (memory.batchBytes + size));
    }
    char* start = memory.batch.data() + std::exchange(memory.batchBytes, memory.batchBytes + size);
    for (size_t at = 0; at < size; at += kRecordBytes) {
        memcpy(start + at, records + at, kRecordBytes);
        memcpy(start + at + kCoreOffset, &context.core, sizeof(context.core));
    }
    return start;
}

void Ask(Context& context, const char* name, size_t mark)
{
    context.exchange.name = name;
    context.exchange.mark = mark;
    if (context.log != nullptr && AnsweredFromLog(context)) {
        return;
    }
    if (context.image == nullptr || !Recall(context)) {
        AskPython(context, mark);
    }
    if (context.log != nullptr) {
        LogAnswer(context, name);
    }
}

// Python calls this while it answers a call that was made in `state`.
NPUSIM_EXPORT void npusim_remember(const Exchange* exchange, int part, uint64_t state, const char* records, size_t size,
                                   const Patch* patches, size_t count)
{
    Memory& memory = Remembered();
    if (memory.parts.Slot(HashOfName(*exchange)).first == 0) {
        memory.parts.Set(HashOfName(*exchange), part);
    }
    MakeKey(*exchange, state, key);
    Effect effect{key.Words(), {records, size}, {patches, patches + count}, exchange->states[part], {}};
    memcpy(effect.answer, exchange->answer, sizeof(effect.answer));
    memory.effects.Set(key.Hash(), std::move(effect));
}

NPUSIM_EXPORT void npusim_forget() { Remembered() = {}; }

extern "C" size_t npusim_mark() { return Current().exchange.count; }

extern "C" void npusim_put(Kind kind, const char* label, uint64_t first, uint64_t second)
{
    Exchange& exchange = current->exchange;
    if (exchange.count == kMostValues) {
        exchange.count = 0;
        Tell(*current, "ascendc.events.too_many_values", kMostValues);
    }
    ++current->turns.calls;
    exchange.values[exchange.count++] = {static_cast<uint64_t>(kind), label, first, second};
}

extern "C" void npusim_send(const char* name, size_t mark, uint64_t* answer)
{
    Context& context = *current;
    Exchange& exchange = context.exchange;
    if (context.store.size != 0) {
        Settle(context);
    }
    ++context.turns.calls;
    if (context.turns.unreported != 0) {
        ReportTurns(context);
    }
    Trace(context, exchange.chain, __builtin_frame_address(0));
    Ask(context, name, mark);
    memcpy(answer, exchange.answer, sizeof(exchange.answer));
    if (context.image != nullptr && Remembered().batchBytes >= kBatchBytes) {
        Tell(context, "ascendc.events.breathe");
    }
}

} // namespace npusim
