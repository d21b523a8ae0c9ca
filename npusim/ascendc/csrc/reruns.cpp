// Whether an undefined scalar matters. From the first one on, a core's calls and their answers are logged. When it has
// ended, it runs again from there with other values, against the log alone, until it makes a call that it did not.
#include <alloca.h>
#include <string.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "context.h"

namespace npusim {
namespace {

constexpr size_t kOtherValues = 6; // as in npusim/ascendc/reruns.py
constexpr uint64_t kSpareTicks = 8;

// A point to go back to. Its frames are at the same addresses whenever this core runs.
struct Snapshot {
    sigjmp_buf registers;
    char* low;
    std::string stack, variables;
    Exchange exchange;
    Store store;
    Watch watch;
};

struct Step {
    uint64_t call; // a hash
    size_t answer; // where its words start. They end where those of the next start, and zeros follow
};

struct Doubt {
    Chain* use; // one for each place in the source; it gets the call that differs
    std::array<uint64_t, kOtherValues> values;
};

} // namespace

struct Log {
    std::vector<Step> steps;
    std::vector<uint64_t> answers;
    std::map<size_t, Doubt> doubts; // by step
    uint64_t ticks = 0;             // of the watch on loops
    int ending = kReturned;
    Snapshot start, home;
    // Of the rerun under way.
    Chain* use = nullptr; // that of the place whose value changes, or `ofAll`
    Chain ofAll;
    size_t value = 0, next = 0;
    uint64_t ticksLeft = 0;
};

namespace {

__attribute__((noinline)) void Save(const Context& context, Snapshot& snapshot)
{
    snapshot.low = static_cast<char*>(__builtin_frame_address(0));
    snapshot.stack.assign(snapshot.low, context.base - snapshot.low);
    snapshot.variables.assign(context.image->variables, context.image->end);
    snapshot.exchange = context.exchange;
    snapshot.store = context.store;
    snapshot.watch = context.watch;
}

[[noreturn]] __attribute__((noinline)) void Overwrite(Context& context, Snapshot& snapshot, void* volatile)
{
    memcpy(snapshot.low, snapshot.stack.data(), snapshot.stack.size());
    memcpy(context.image->variables, snapshot.variables.data(), snapshot.variables.size());
    context.exchange = snapshot.exchange;
    context.store = snapshot.store;
    context.watch = snapshot.watch;
    siglongjmp(snapshot.registers, 1);
}

[[noreturn]] __attribute__((noinline, disable_tail_calls)) void Resume(Context& context, Snapshot& snapshot)
{
    const ptrdiff_t above = static_cast<char*>(__builtin_frame_address(0)) - snapshot.low;
    Overwrite(context, snapshot, alloca(std::max<ptrdiff_t>(above, 0) + 64)); // from below the frames that it replaces
}

[[noreturn]] void EndRerun(Context& context, bool differs)
{
    if (differs) {
        *context.log->use = context.exchange.chain;
        context.log->use->depth = std::max<uint64_t>(context.exchange.chain.depth, 1);
    }
    Resume(context, context.log->home);
}

uint64_t HashOf(const Exchange& exchange)
{
    uint64_t hash = reinterpret_cast<uint64_t>(exchange.name);
    for (size_t i = exchange.mark; i < exchange.count; ++i) {
        Value value = exchange.values[i];
        if (static_cast<Kind>(value.kind) == Kind::kBytes) {
            value.first = std::hash<std::string_view>()({reinterpret_cast<const char*>(value.first), value.second});
        }
        hash = Mix(Mix(Mix(hash, reinterpret_cast<uint64_t>(value.label)), value.first), value.second);
    }
    return hash;
}

// These come when a batch is full or a count has run out, and so not at the same points in each run.
bool IsAside(std::string_view name)
{
    return name == "ascendc.events.breathe" || name == "ascendc.events.ran" || name == "ascendc.events.spinning" ||
           name == "ascendc.events.looped" || name == "ascendc.events.ended" || name == "ascendc.events.crashed" ||
           name == "ascendc.integers.overflowed" || name == "ascendc.integers.truncated";
}

void AnswerFromLog(Context& context)
{
    Log& log = *context.log;
    const size_t step = log.next++;
    const size_t end = log.next < log.steps.size() ? log.steps[log.next].answer : log.answers.size();
    std::fill_n(context.exchange.answer, kAnswerWords, 0);
    std::copy(log.answers.begin() + log.steps[step].answer, log.answers.begin() + end, context.exchange.answer);
    if (const auto doubt = log.doubts.find(step);
        doubt != log.doubts.end() && (doubt->second.use == log.use || log.use == &log.ofAll)) {
        context.exchange.answer[0] = doubt->second.values[log.value];
    }
    context.exchange.count = context.exchange.mark;
    if (log.next == log.steps.size() && log.ending == kLeft) { // nobody knows what would have come next
        EndRerun(context, false);
    }
}

bool Matters(Context& context, Chain& use)
{
    Log& log = *context.log;
    log.use = &use;
    for (log.value = 0; log.value < kOtherValues && use.depth == 0; ++log.value) {
        log.next = 0;
        log.ticksLeft = log.ticks + kSpareTicks;
        if (sigsetjmp(log.home.registers, 0) == 0) {
            Save(context, log.home);
            Resume(context, log.start);
        }
    }
    return use.depth != 0;
}

} // namespace

bool AnsweredFromLog(Context& context)
{
    Log& log = *context.log;
    Exchange& exchange = context.exchange;
    if (IsAside(exchange.name)) {
        const bool isTick = strcmp(exchange.name, "ascendc.events.ran") == 0;
        if (log.use == nullptr) {
            log.ticks += isTick;
            return false;
        }
        if (isTick && log.ticksLeft-- == 0) {
            EndRerun(context, true);
        }
        exchange.count = exchange.mark;
    } else if (log.use == nullptr) {
        log.steps.push_back({HashOf(exchange), log.answers.size()});
        return false;
    } else if (log.next == log.steps.size() || log.steps[log.next].call != HashOf(exchange)) {
        EndRerun(context, true);
    } else {
        AnswerFromLog(context);
    }
    return true;
}

void LogAnswer(Context& context, const char* name)
{
    if (IsAside(name)) {
        return;
    }
    Log& log = *context.log;
    size_t words = kAnswerWords;
    while (words != 0 && context.exchange.answer[words - 1] == 0) {
        --words;
    }
    log.answers.insert(log.answers.end(), context.exchange.answer, context.exchange.answer + words);
    if (log.steps.size() == 1) {
        if (sigsetjmp(log.start.registers, 0) == 0) {
            Save(context, log.start);
        } else {
            AnswerFromLog(*current);
        }
    }
}

void Rerun(Context& context, int ending)
{
    Log& log = *context.log;
    if (log.use != nullptr) {
        EndRerun(context, ending != log.ending || log.next != log.steps.size());
    }
    log.ending = ending;
    if (!log.start.stack.empty() && Matters(context, log.ofAll)) {
        std::set<Chain*> uses;
        for (const auto& [step, doubt] : log.doubts) {
            uses.insert(doubt.use);
        }
        const auto matters = [&](Chain* use) { return uses.size() > 1 && Matters(context, *use); };
        if (std::count_if(uses.begin(), uses.end(), matters) == 0) { // only together
            std::for_each(uses.begin(), uses.end(), [&](Chain* use) { *use = log.ofAll; });
        }
    }
    delete context.log;
    context.log = nullptr;
}

// The answer that Python is giving is undefined, and might as well be any of `values`. Returns 0 if it cannot be
// followed.
NPUSIM_EXPORT int npusim_doubt(Context* context, Chain* use, const uint64_t* values)
{
    if (context->inCallback) {
        return 0;
    }
    if (context->log == nullptr) {
        context->log = new Log();
        context->log->steps.push_back({0, 0});
    }
    Doubt& doubt = context->log->doubts[context->log->steps.size() - 1];
    doubt.use = use;
    std::copy_n(values, kOtherValues, doubt.values.begin());
    return 1;
}

} // namespace npusim
