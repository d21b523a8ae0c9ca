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
    std::string records;
    std::vector<Patch> patches;
    uint64_t state;
    uint64_t answer[kAnswerWords];
};

// Launches take turns, so one of each will do.
std::unordered_map<const char*, int> parts; // which of the two states each name depends on
std::unordered_map<std::string, Effect> effects;
std::string key, batch, given;

void Append(const void* bytes, size_t size) { key.append(static_cast<const char*>(bytes), size); }

void MakeKey(const Exchange& exchange, uint64_t state)
{
    key.clear();
    Append(&state, sizeof(state));
    Append(static_cast<const void*>(&exchange.name), sizeof(exchange.name));
    Append(&exchange.chain, (1 + exchange.chain.depth) * sizeof(uint64_t));
    for (size_t i = exchange.mark; i < exchange.count; ++i) {
        Value value = exchange.values[i];
        const auto kind = static_cast<Kind>(value.kind);
        if ((kind == Kind::kGlobal || kind == Kind::kPointer) && value.first >= kGlobalStart) {
            value.first = value.first >> kWindowBits << kWindowBits;
        }
        Append(&value, sizeof(value));
    }
}

bool Recall(Context& context)
{
    Exchange& exchange = context.exchange;
    const auto part = parts.find(exchange.name);
    if (part == parts.end() || exchange.states[part->second] == 0) {
        return false;
    }
    MakeKey(exchange, exchange.states[part->second]);
    const auto found = effects.find(key);
    if (found == effects.end()) {
        return false;
    }
    const Effect& effect = found->second;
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
    MakeKey(*exchange, state);
    Effect& effect = effects[key];
    effect = {{records, size}, {patches, patches + count}, exchange->states[part], {}};
    memcpy(effect.answer, exchange->answer, sizeof(effect.answer));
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
