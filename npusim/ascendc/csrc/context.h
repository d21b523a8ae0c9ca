// A core, or a thread of the host program, while its C++ runs.
#pragma once

#include <setjmp.h>

#include <string>

#include "npusim/bridge.h"

#define NPUSIM_EXPORT extern "C" __attribute__((visibility("default")))

namespace npusim {

constexpr size_t kMostValues = 256;
constexpr size_t kMostFrames = 128;
constexpr size_t kRecordBytes = 128;
constexpr size_t kLoopSlots = 64;

struct Value {
    uint64_t kind;
    const char* label;
    uint64_t first;
    uint64_t second;
};

// The return addresses that lead to a call, innermost first.
struct Chain {
    uint64_t depth;
    uint64_t addresses[kMostFrames];
};

// What Python sees of a call. npusim/ascendc/native.py has the same layout.
struct Exchange {
    const char* name;
    uint64_t mark;
    uint64_t count;
    const char* records; // of the remembered calls since Python was last asked
    uint64_t recordBytes;
    const int64_t* reads; // the addresses of the scalar reads among them, for the scheduler
    uint64_t readBytes;
    uint64_t states[2]; // the numbers of the core's modes and of its flags and queues; 0 while they have none
    uint64_t answer[kAnswerWords];
    Chain chain;
    Value values[kMostValues];
};

// Returns 0 if the code that called must not go on.
using Server = int (*)(Exchange*);

struct Context;
struct Log;

enum Ending : int { kReturned, kLeft, kCrashed };

// The code and the variables of one build.
struct Image {
    char* start;
    char* variables;
    char* end;
    std::string initial;
    Context* owner; // whose values the variables hold
};

// A store through a device pointer, which has been announced. Its value is taken once it has happened.
struct Store {
    uint64_t address;
    size_t size;
    Chain chain;
};

// Looks for a loop that repeats itself exactly.
struct Watch {
    uint64_t countdown, interval;
    uint64_t choosing, visits, repeats;
    const void* place;
    const char* frame;
    uint64_t stack, variables, answers, earlierAnswers;
};

// Counts the turns of loops that make no call.
struct Turns {
    struct Loop {
        const void* head;
        uint64_t calls, turns;
    } loops[kLoopSlots];
    const void *place, *caller; // of the last basic block
    uint64_t calls;             // grows with every call and each of its values
    uint64_t unreported;
};

struct Context {
    Exchange exchange;
    Server server;
    uint32_t core;
    Image* image; // null on the host
    std::string variables;
    const char* base; // no frame of the program's lies above it
    bool native;      // false while Python runs
    bool guarded;     // whether `exit` is set
    sigjmp_buf exit;
    Store store;
    Watch watch;
    bool inCallback;
    bool hasRead;      // through its scalar cache
    Log* log;          // once it has come by an undefined scalar
    uint64_t quotient; // of the division by zero that comes next
    Turns turns;
};

extern thread_local Context* current __attribute__((tls_model("initial-exec")));

// contexts.cpp
NPUSIM_EXPORT void npusim_catch_signals();
Context& Current();
void Enter(Context& context);
void ReportIfCrashed(Context& context, int ending); // `ending` is what sigsetjmp has returned
void Trace(const Context& context, Chain& chain, const void* frame);

// calls.cpp
void Ask(Context& context, const char* name, size_t mark);
char* Issue(const Context& context, const char* records, size_t size); // returns where their copy lies

// reads.cpp
void HandOverReads(Exchange& exchange);

// loops.cpp
void ReportTurns(Context& context);

// host.cpp
int Forward(Exchange* exchange);
bool IsProgramThread();
[[noreturn]] void ProgramCrashed(int number, uint64_t address, uint64_t counter);

// reruns.cpp, for a context with a log
bool AnsweredFromLog(Context& context);
void LogAnswer(Context& context, const char* name);
void Rerun(Context& context, int ending);

// accesses.cpp
void Settle(Context& context);

// Tells Python of something that the runtime has seen. Returns the first word of the answer.
template <class... Words>
uint64_t Tell(Context& context, const char* name, Words... words)
{
    Settle(context);
    Trace(context, context.exchange.chain, __builtin_frame_address(0));
    const size_t mark = npusim_mark();
    (npusim_put(Kind::kSigned, "int64", (uint64_t)words, 0), ...);
    Ask(context, name, mark);
    return context.exchange.answer[0];
}

inline uint64_t Mix(uint64_t hash, uint64_t word) { return ((hash << 23 | hash >> 41) ^ word) * 0x9E3779B97F4A7C15ULL; }

} // namespace npusim
