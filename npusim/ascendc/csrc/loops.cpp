// Loops that get nowhere. The compiler calls a hook in every basic block. Now and then we pick the outermost block
// that is running, and see whether the core keeps coming back to it with the same stack, variables and answers.
// The hook also counts the turns of scalar loops, which take simulated time.
#include <string.h>

#include <algorithm>
#include <utility>

#include "context.h"

namespace npusim {
namespace {

constexpr uint64_t kFirstInterval = 1 << 14, kLongestInterval = 1 << 24; // in blocks
constexpr uint64_t kBlocksToChoose = 1 << 11, kMostVisits = 1 << 10, kRepeats = 256;
constexpr uint64_t kMostUnrolled = 8; // as in lowering/work.py
constexpr ptrdiff_t kMostStackBytes = 1 << 21;

uint64_t Hash(const char* start, const char* end)
{
    uint64_t hash = 0;
    for (uint64_t word = 0; start + sizeof(word) <= end; start += sizeof(word)) {
        memcpy(&word, start, sizeof(word));
        hash = Mix(hash, word);
    }
    return hash;
}

void Visit(Context& context)
{
    Watch& watch = context.watch;
    const uint64_t stack = Hash(watch.frame, context.base);
    if (watch.visits == 0) {
        watch.stack = stack;
    } else if (stack == watch.stack) {
        const uint64_t variables = Hash(context.image->variables, context.image->end);
        const bool same = variables == watch.variables && watch.answers == watch.earlierAnswers;
        watch.repeats = same ? watch.repeats + 1 : 0;
        watch.visits = same ? 0 : watch.visits;
        watch.variables = variables;
        watch.earlierAnswers = watch.answers;
        watch.answers = 0;
    }
    if (++watch.visits == kMostVisits) {
        watch.place = nullptr;
    } else if (watch.repeats == kRepeats) {
        watch.repeats = 0;
        Tell(context, "ascendc.events.spinning");
    }
}

__attribute__((noinline)) void Look(Context& context, const void* place, const char* frame)
{
    Watch& watch = context.watch;
    if (context.base - frame > kMostStackBytes) {
        Tell(context, "ascendc.events.stack_overflow", kMostStackBytes);
    }
    if (watch.countdown == 0) {
        if (watch.interval != 0) {
            Tell(context, "ascendc.events.ran", watch.interval);
            watch.choosing = kBlocksToChoose;
        }
        watch.countdown = watch.interval = std::clamp(2 * watch.interval, kFirstInterval, kLongestInterval);
        watch.place = watch.frame = nullptr;
    } else if (watch.choosing != 0) {
        if (frame > watch.frame) {
            watch.place = place;
            watch.frame = frame;
        }
        --watch.choosing;
        watch.visits = watch.repeats = 0;
    } else if (frame == watch.frame) {
        Visit(context);
    }
}

// A turn is a jump backwards within one call of a function. Other blocks count for nothing: the build is not optimised,
// and most are those of small functions and short loops, which the vendor's compiler folds away.
inline void Count(Turns& turns, const void* place, const void* caller)
{
    Turns::Loop& loop = turns.loops[reinterpret_cast<uintptr_t>(place) / 4 % kLoopSlots];
    if (caller != turns.caller || place > turns.place) {
        loop.turns = loop.head == place ? 0 : loop.turns;
    } else if (loop.head != place || loop.calls != turns.calls) {
        loop = {place, turns.calls, 1};
    } else if (++loop.turns > kMostUnrolled) {
        turns.unreported += loop.turns == kMostUnrolled + 1 ? loop.turns : 1;
    }
    turns.place = place;
    turns.caller = caller;
}

} // namespace

void ReportTurns(Context& context)
{
    const size_t mark = npusim_mark();
    uint64_t answer[kAnswerWords];
    npusim_put(Kind::kSigned, "int64", std::exchange(context.turns.unreported, 0), 0);
    npusim_send("ascendc.events.looped", mark, answer);
}

NPUSIM_EXPORT void __sanitizer_cov_trace_pc()
{
    Context& context = *current;
    Watch& watch = context.watch;
    const void* place = __builtin_return_address(0);
    const char* frame = static_cast<const char*>(__builtin_frame_address(0)) + 2 * sizeof(void*);
    if (watch.countdown == 0 || watch.choosing != 0 || place == watch.place || context.base - frame > kMostStackBytes) {
        Look(context, place, frame);
    }
    --watch.countdown;
    Count(context.turns, place, (*static_cast<const void* const* const*>(__builtin_frame_address(0)))[1]);
}

} // namespace npusim
