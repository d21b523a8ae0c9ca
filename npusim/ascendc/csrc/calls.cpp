// Takes each call to Python, unless Python has said before what the same call does in the same state.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <unordered_map>
#include <vector>

#include "context.h"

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
    bool isLoad;     // of GM that nothing has written
    uint32_t reader; // the last core to make that load
};

// A call in a state, as words.
class Key {
public:
    void Make(const Exchange& exchange, uint64_t state)
    {
        size_ = hash_ = 0;
        Add(state, reinterpret_cast<uint64_t>(exchange.name), exchange.chain.depth);
        for (size_t i = 0; i < exchange.chain.depth; ++i) {
            Add(exchange.chain.addresses[i]);
        }
        for (size_t i = exchange.mark; i < exchange.count; ++i) {
            const Value& value = exchange.values[i];
            const auto kind = static_cast<Kind>(value.kind);
            const bool inGm = (kind == Kind::kGlobal || kind == Kind::kPointer) && value.first >= kGlobalStart;
            const uint64_t first = inGm ? value.first >> kWindowBits << kWindowBits : value.first;
            Add(value.kind, reinterpret_cast<uint64_t>(value.label), first, value.second);
        }
    }

    uint64_t Hash() const { return hash_; }
    std::vector<uint64_t> Words() const { return {words_, words_ + size_}; }
    bool Is(const std::vector<uint64_t>& other) const
    {
        return other.size() == size_ && memcmp(other.data(), words_, size_ * sizeof(uint64_t)) == 0;
    }

private:
    template <class... Parts>
    void Add(Parts... parts)
    {
        uint64_t folded = 0;
        ((words_[size_++] = parts, folded = (folded << 13 | folded >> 51) + parts), ...);
        hash_ = Mix(hash_, folded);
    }

    uint64_t words_[3 + kMostFrames + 4 * kMostValues];
    size_t size_;
    uint64_t hash_;
};

// Launches take turns, so one of each will do.
std::unordered_map<const char*, int> parts;   // which of the two states each name depends on
std::unordered_map<uint64_t, Effect> effects; // by the hash of the key; of two that share one, the later stays
Key key;
std::string batch, given;

bool Recall(Context& context)
{
    Exchange& exchange = context.exchange;
    const auto part = parts.find(exchange.name);
    if (part == parts.end() || exchange.states[part->second] == 0) {
        return false;
    }
    key.Make(exchange, exchange.states[part->second]);
    const auto found = effects.find(key.Hash());
    if (found == effects.end() || !key.Is(found->second.key)) {
        return false;
    }
    Effect& effect = found->second;
    if (effect.isLoad) {
        // A core's first load sets up its cache. One that loads again may be polling, which Python must see.
        if (!context.hasLoaded || effect.reader == context.core) {
            return false;
        }
        effect.reader = context.core;
    }
    const size_t start = batch.size();
    batch += effect.records;
    for (size_t at = start; at < batch.size(); at += kRecordBytes) {
        memcpy(&batch[at + kCoreOffset], &context.core, sizeof(context.core));
    }
    for (const Patch& patch : effect.patches) {
        const uint64_t address = exchange.values[exchange.mark + patch.value].first + patch.distance;
        memcpy(&batch[start + patch.offset], &address, sizeof(address));
    }
    exchange.states[part->second] = effect.state;
    memcpy(exchange.answer, effect.answer, sizeof(effect.answer));
    exchange.count = exchange.mark;
    return true;
}

void AskPython(Context& context, size_t mark)
{
    Exchange& exchange = context.exchange;
    if (context.image != nullptr) {
        given.swap(batch); // Python takes them before any other core runs
        exchange.records = given.data();
        exchange.recordBytes = given.size();
        batch.clear();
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
    parts[exchange->name] = part;
    key.Make(*exchange, state);
    Effect& effect = effects[key.Hash()];
    effect = {key.Words(), {records, size}, {patches, patches + count}, exchange->states[part], {}, false, 0};
    memcpy(effect.answer, exchange->answer, sizeof(effect.answer));
}

// The same for a load from GM that nothing has written. Its address is a plain number, and so a part of the key.
NPUSIM_EXPORT void npusim_remember_load(Exchange* exchange, const char* record)
{
    npusim_remember(exchange, 0, exchange->states[0], record, kRecordBytes, nullptr, 0);
    Context& context = *reinterpret_cast<Context*>(exchange);
    Effect& effect = effects[key.Hash()];
    effect.isLoad = context.hasLoaded = true;
    effect.reader = context.core;
}

NPUSIM_EXPORT void npusim_forget_loads()
{
    for (auto at = effects.begin(); at != effects.end();) {
        at = at->second.isLoad ? effects.erase(at) : std::next(at);
    }
}

NPUSIM_EXPORT void npusim_forget()
{
    effects = {};
    parts.clear();
    batch.clear();
}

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
    Settle(context);
    ++context.turns.calls;
    if (context.turns.unreported != 0) {
        ReportTurns(context);
    }
    Trace(context, exchange.chain, __builtin_frame_address(0));
    Ask(context, name, mark);
    memcpy(answer, exchange.answer, sizeof(exchange.answer));
    if (context.image != nullptr && batch.size() >= kBatchBytes) {
        Tell(context, "ascendc.events.breathe");
    }
}

} // namespace npusim
